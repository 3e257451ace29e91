"""The count of waiting changes, drawn on the tray icon."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QIcon, QPainter, QPixmap

_BADGE_COLOR = "#d92d20"  # visible on light and dark taskbars


def add_badge(icon: QIcon, count: int) -> QIcon:
    if not count:
        return icon
    badged = QIcon()
    for size in icon.availableSizes():
        pixmap, side = QPixmap(size), size.width()
        pixmap.fill(Qt.GlobalColor.transparent)
        icon_size = round(side * 0.8)  # shrunk into the opposite corner, so that the keyhole stays visible
        circle = QRectF(side * 0.42, 0, side * 0.58, side * 0.58)
        font = QFont()
        font.setBold(True)
        font.setPixelSize(round(side * (0.48 if count < 10 else 0.36)))
        with QPainter(pixmap) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            icon.paint(painter, 0, side - icon_size, icon_size, icon_size)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(_BADGE_COLOR))
            painter.drawEllipse(circle)
            painter.setFont(font)
            painter.setPen(QColor("white"))
            painter.drawText(circle, Qt.AlignmentFlag.AlignCenter, str(count) if count < 10 else "9+")
        badged.addPixmap(pixmap)
    return badged
