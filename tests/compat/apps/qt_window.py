"""Lays out many documents in a Qt window, and prints a digest of what was drawn."""

import hashlib

from PyQt5.QtWidgets import QApplication, QTextBrowser

application = QApplication(["qt_window", "-platform", "xcb"])
window = QTextBrowser()
window.resize(400, 400)
window.show()
for turn in range(60):
    cells = (f"<tr><td><b>{turn}</b></td><td>{turn * row}</td></tr>" for row in range(100))
    window.setHtml(f"<table border=1>{''.join(cells)}</table>")
    application.processEvents()

image = window.viewport().grab().toImage()
pixels = image.bits().asstring(image.byteCount())
assert len(set(pixels)) > 10, "the window is blank"
print(hashlib.sha256(pixels).hexdigest())
