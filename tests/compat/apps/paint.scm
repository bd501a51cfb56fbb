;; For GIMP 2.10: draws a seeded image, filters it, and saves it as result.ppm.
(let* ((image (car (gimp-image-new 900 700 RGB)))
       (layer (car (gimp-layer-new image 900 700 RGB-IMAGE "paint" 100 LAYER-MODE-NORMAL))))
  (gimp-image-insert-layer image layer 0 0)
  (plug-in-plasma RUN-NONINTERACTIVE image layer 7 1.5)
  (plug-in-gauss RUN-NONINTERACTIVE image layer 6 6 0)
  (gimp-image-scale image 600 400)
  (file-ppm-save RUN-NONINTERACTIVE image layer "result.ppm" "result.ppm" 1))
