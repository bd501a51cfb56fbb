;; Fills, edits and sorts many buffers, and prints a digest of them.  -*- lexical-binding: t -*-
(let ((digest ""))
  (dotimes (turn 40)
    (with-temp-buffer
      (dotimes (n 2000)
        (insert (format "%d line of words %x\n" (% (* n 7919) (+ 2003 turn)) n)))
      (goto-char (point-min))
      (while (re-search-forward "\\([0-9]+\\) line" nil t)
        (replace-match "row \\1"))
      (sort-lines nil (point-min) (point-max))
      (setq digest (secure-hash 'sha256 (concat digest (buffer-string))))))
  (princ digest))
