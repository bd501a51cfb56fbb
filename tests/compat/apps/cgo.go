// Goroutines allocate in C while Go's collector and its preemption signals run.
package main

// #include <stdlib.h>
import "C"

import (
	"fmt"
	"hash/crc32"
	"strings"
	"time"
	"unsafe"
)

func work(seed int, answers chan<- uint32) {
	var sum uint32
	for turn := 0; turn < 20000; turn++ {
		text := C.CString(strings.Repeat(fmt.Sprint(seed*turn), turn%200))
		if turn%1000 == 0 {
			time.Sleep(time.Millisecond)
		}
		sum += crc32.ChecksumIEEE([]byte(C.GoString(text)))
		C.free(unsafe.Pointer(text))
	}
	answers <- sum
}

func main() {
	answers := make(chan uint32)
	for seed := 1; seed <= 8; seed++ {
		go work(seed, answers)
	}
	var sum uint32
	for seed := 1; seed <= 8; seed++ {
		sum += <-answers
	}
	fmt.Println(sum)
	// Go itself leaves by a raw system call, after which no statistics are written.
	C.exit(0)
}
