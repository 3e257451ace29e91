"""The baseline for the app: a tray icon with a menu, and a window with a label."""

import sys

from PySide6.QtWidgets import QApplication, QLabel, QMenu, QStyle, QSystemTrayIcon

app = QApplication(sys.argv)
menu = QMenu()
menu.addAction("Quit", app.quit)
tray = QSystemTrayIcon(app.style().standardIcon(QStyle.StandardPixmap.SP_ComputerIcon))
tray.setContextMenu(menu)
tray.show()
if "--background" not in sys.argv:
    window = QLabel("A bare window")
    window.resize(640, 480)
    window.show()
app.exec()
