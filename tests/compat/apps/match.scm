;; Guile's own objects live in libgc, and its regular expressions and big numbers in malloc.
(use-modules (ice-9 regex) (ice-9 threads))

(define (work seed)
  (let loop ((n 0) (sum 0))
    (if (= n 1500)
        sum
        (let ((found (string-match "([1-9]+)0+([1-9]+)" (number->string (expt (+ seed n) 40)))))
          (loop (+ n 1) (+ sum (if found (string->number (match:substring found 2)) 0)))))))

(display (map join-thread (map (lambda (seed) (call-with-new-thread (lambda () (work seed))))
                               '(3 5000))))
