; Where the context word is read, set and restored.
target triple = "x86_64-pc-linux-gnu"

; CHECK: @markus_rt_context = external thread_local(initialexec) global i64

declare ptr @malloc(i64)
declare void @free(ptr)
declare i64 @strlen(ptr) memory(argmem: read)
declare void @unknown()
declare i32 @personality(...)

; Each call adds its own weight to the value on entry, which comes back on return.
; CHECK-LABEL: define ptr @two_calls(
; CHECK: %context = load volatile i64
; CHECK: %[[FIRST:[0-9]+]] = add i64 %context, [[WEIGHT:-?[0-9]+]]
; CHECK: store volatile i64 %[[FIRST]]
; CHECK-NEXT: call ptr @malloc(i64 1) #[[NOMERGE:[0-9]+]]
; CHECK-NOT: add i64 %context, [[WEIGHT]]
; CHECK: store volatile
; CHECK-NEXT: call ptr @malloc(i64 2) #[[NOMERGE]]
; CHECK: store volatile i64 %context
; CHECK-NEXT: ret ptr
define ptr @two_calls() {
  %first = call ptr @malloc(i64 1)
  %second = call ptr @malloc(i64 2)
  ret ptr %second
}

; CHECK-LABEL: define i64 @never_allocates(
; CHECK-NOT: markus_rt_context
; CHECK: ret i64
define i64 @never_allocates(ptr %text) {
  %length = call i64 @strlen(ptr %text)
  call void @free(ptr %text)
  ret i64 %length
}

; CHECK-LABEL: define i64 @nor_does_its_caller(
; CHECK-NOT: markus_rt_context
; CHECK: ret i64
define i64 @nor_does_its_caller(ptr %text) {
  %length = call i64 @never_allocates(ptr %text)
  ret i64 %length
}

; CHECK-LABEL: define void @recursive(
; CHECK: add i64 %context
; CHECK: call void @unknown()
; CHECK-NEXT: %[[SHIFTED:[0-9]+]] = shl i64 %context, 2
; CHECK-NEXT: %[[FIELD:[0-9]+]] = or i64 %[[SHIFTED]], 1
; TWO-NEXT: and i64 %[[FIELD]], 15
; SEVEN-NEXT: and i64 %[[FIELD]], 16383
; CHECK-NOT: add i64
; CHECK: tail call void @recursive()
; CHECK-NEXT: ret void
define void @recursive() {
  call void @unknown()
  tail call void @recursive()
  ret void
}

; All its callers set the word before they use it again, so its tail call can stay one.
; CHECK-LABEL: define internal void @private(
; CHECK: tail call void @unknown()
; CHECK-NEXT: ret void
define internal void @private() {
  tail call void @unknown()
  ret void
}

; A path without such a call costs nothing.
; CHECK-LABEL: define void @seldom(
; CHECK-NEXT: br i1
; CHECK: %context = load volatile
; CHECK: call void @unknown()
; CHECK: store volatile i64 %context
; CHECK: done:
; CHECK-NEXT: ret void
define void @seldom(i1 %rare) {
  br i1 %rare, label %slow, label %done
slow:
  call void @unknown()
  br label %done
done:
  ret void
}

; The handler cannot trust the word, and reads it no second time.
; CHECK-LABEL: define void @catches(
; CHECK: store volatile
; CHECK-NEXT: invoke void @private()
; CHECK: landingpad
; CHECK-NOT: load
; CHECK: add i64 %context
; CHECK: call void @unknown()
define void @catches() personality ptr @personality {
  invoke void @private() to label %done unwind label %handler
handler:
  %exception = landingpad { ptr, i32 } catch ptr null
  call void @unknown()
  br label %done
done:
  ret void
}

; CHECK-LABEL: define ptr @exempt(
; CHECK-NOT: markus_rt_context
; CHECK: ret ptr
define ptr @exempt() disable_sanitizer_instrumentation {
  %block = call ptr @malloc(i64 1)
  ret ptr %block
}

; CHECK: attributes #[[NOMERGE]] = { nomerge }
