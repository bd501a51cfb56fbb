"""Refills a list in a GTK window many times, and prints a digest of what was drawn."""

import hashlib

import gi

gi.require_versions({"Gtk": "3.0", "Gdk": "3.0"})
from gi.repository import Gdk, Gtk  # noqa: E402

Gtk.Settings.get_default().props.gtk_enable_animations = False
rows = Gtk.ListStore(str)
view = Gtk.TreeView(model=rows, can_focus=False)
view.append_column(Gtk.TreeViewColumn("Rows", Gtk.CellRendererText(), markup=0))
window = Gtk.Window(child=view, default_width=300, default_height=400)
window.show_all()
for turn in range(60):
    rows.clear()
    for row in range(15):
        rows.append([f"<b>{turn}</b> times {row} is <i>{turn * row}</i>"])
    Gtk.test_widget_wait_for_draw(window)

pixels = Gdk.pixbuf_get_from_window(window.get_window(), 0, 0, 300, 300).get_pixels()
assert len(set(pixels)) > 10, "the window is blank"
print(hashlib.sha256(pixels).hexdigest())
