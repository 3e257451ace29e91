"""Colors, icons and the style sheet, for a light or dark system palette."""

from typing import Literal

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

from desktop import RESOURCES

Tone = Literal["accent", "good", "warning", "danger", "muted", "text"]
_HUES = {"accent": 0.615, "good": 0.41, "warning": 0.09, "danger": 0.0}
_SATURATIONS = {"accent": 0.7, "good": 0.6, "warning": 0.85, "danger": 0.7}
ICON_TONES: dict[str, Tone] = {"ok": "good", "attention": "warning", "note": "accent", "waiting": "accent"}
# One color and one icon per state, in the window and the tray. These mid-tones are visible in both themes.
STATE_COLORS = {"not-set-up": "#868d98", "connected": "#22a06b", "paused": "#868d98", "attention": "#e08a00"}
STATE_ICON_NAMES = {
    "not-set-up": "not-set-up",
    "connected": "connected",
    "paused": "mark-paused",
    "attention": "mark-attention",
}
SIDEBAR_TEXT_COLOR = "#dbe3f7"


def is_dark_theme() -> bool:
    return QApplication.palette().window().color().lightnessF() < 0.5


def get_icon_color(name: str) -> QColor:
    state = "connected" if name == "ok" else name.removeprefix("mark-")
    return QColor(STATE_COLORS[state]) if state in STATE_COLORS else get_color(ICON_TONES.get(name, "muted"))


def get_color(tone: Tone) -> QColor:
    """Return the color of `tone`, with enough contrast for text on the current theme's background."""
    palette = QApplication.palette()
    if tone in ("text", "muted"):
        return blend_color(palette.windowText().color(), 1 if tone == "text" else 0.68)
    return _get_shade(tone, 0.72 if is_dark_theme() else {"good": 0.28, "warning": 0.33}.get(tone, 0.45))


def blend_color(color: QColor, opacity: float) -> QColor:
    """Return `color` composited over the palette's base color at `opacity` (0 to 1)."""
    background = QApplication.palette().base().color()
    channels = zip(
        (color.red(), color.green(), color.blue()),
        (background.red(), background.green(), background.blue()),
        strict=True,
    )
    red, green, blue = (
        round(foreground_value * opacity + background_value * (1 - opacity))
        for foreground_value, background_value in channels
    )
    return QColor(red, green, blue)


def _get_shade(tone: Tone, lightness: float) -> QColor:
    return QColor.fromHslF(_HUES[tone], _SATURATIONS[tone], lightness)


def load_svg(name: str, color: QColor) -> QSvgRenderer:
    svg = (RESOURCES / "icons" / f"{name}.svg").read_bytes()
    return QSvgRenderer(QByteArray(svg.replace(b"currentColor", color.name().encode())))


def create_icon(name: str, color: QColor | None = None, sizes: tuple[int, ...] = (16, 22, 32, 44, 64)) -> QIcon:
    renderer, icon = load_svg(name, color or get_color("text")), QIcon()
    for size in sizes:
        pixmap = QPixmap(size, size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            renderer.render(painter)
        icon.addPixmap(pixmap)
        icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon


def create_state_icon(state: str) -> QIcon:
    return create_icon(STATE_ICON_NAMES[state], QColor(STATE_COLORS[state]))


def apply_style(app: QApplication) -> None:
    def update_style_sheet() -> None:
        app.setStyleSheet(_build_style_sheet())

    update_style_sheet()
    app.paletteChanged.connect(update_style_sheet, Qt.ConnectionType.QueuedConnection)
    app.setWindowIcon(create_icon("casekey", sizes=(32, 128)))


def _build_style_sheet() -> str:
    text, point_size = get_color("text"), QApplication.font().pointSizeF()
    accent, muted = get_color("accent").name(), get_color("muted").name()
    subtle, hover, divider, border = (blend_color(text, opacity).name() for opacity in (0.04, 0.08, 0.12, 0.26))
    # Cards are lighter than the page behind them, in both themes.
    surface = blend_color(text, 0.05 if is_dark_theme() else 0).name()
    page = blend_color(QColor("#3a5a9c"), 0.03 if is_dark_theme() else 0.05).name()
    sidebar = "#121a2e" if is_dark_theme() else "#16264d"
    selection = blend_color(get_color("accent"), 0.16).name()
    disabled, accent_fill = blend_color(text, 0.52).name(), _get_shade("accent", 0.48).name()
    focus_lightness = 0.82 if is_dark_theme() else 0.26
    icons = (RESOURCES / "icons").as_posix()
    button_tones: dict[str, Tone] = {"primary": "accent", "danger": "danger"}
    notice_tones: tuple[Tone, ...] = ("accent", "good", "warning")
    button_rules = "".join(
        f"""QPushButton[role={role}]:enabled {{ background: {_get_shade(tone, 0.48).name()}; font-weight: 600;
            color: white;
                border-color: {_get_shade(tone, 0.48).name()}; }}
            QPushButton[role={role}]:enabled:hover {{ background: {_get_shade(tone, 0.41).name()}; }}
            QPushButton[role={role}]:enabled:focus {{ border-color: {_get_shade(tone, focus_lightness).name()}; }}"""
        for role, tone in button_tones.items()
    )
    notice_rules = "".join(
        f"""QFrame[role={tone}] {{ background: {blend_color(_get_shade(tone, 0.55), 0.11).name()}; border-radius: 10px;
                border: 1px solid {blend_color(_get_shade(tone, 0.55), 0.35).name()}; }}"""
        for tone in notice_tones
    )
    return f"""
        QWidget[role=paper] {{ background: {page}; }}
        QFrame[role=sidebar] {{ background: {sidebar}; }}
        QFrame[role=sidebar] QLabel {{ color: {SIDEBAR_TEXT_COLOR}; }}
        QFrame[role=footer] {{ background: {surface}; border-top: 1px solid {divider}; }}
        QFrame[role=card], QFrame[role=choice] {{ background: {surface}; border: 1px solid {divider};
            border-radius: 10px; }}
        QFrame[role=choice][chosen=true] {{ background: {blend_color(get_color("accent"), 0.08).name()};
            border-color: {accent}; }}
        QFrame[role=choice] QRadioButton {{ font-weight: 600; }}
        QFrame[role=rule] {{ background: {divider}; min-height: 1px; max-height: 1px; }}
        QLabel[role=title] {{ font-size: {point_size * 1.7:.1f}pt; font-weight: 600; }}
        QLabel[role=heading] {{ font-size: {point_size * 1.15:.1f}pt; font-weight: 600; }}
        QLabel[role=strong] {{ font-weight: 600; }}
        QLabel[role=muted] {{ color: {muted}; }}
        QLabel[role=caution] {{ color: {get_color("warning").name()}; }}
        QLabel[role=banner] {{ background: {selection}; padding: 6px 28px; }}
        QLabel[role=badge] {{ background: {hover}; border-radius: 4px; padding: 1px 7px; }}
        QListWidget[role=navigation] {{ background: transparent; color: {SIDEBAR_TEXT_COLOR}; border: none;
            outline: none; }}
        QListWidget[role=navigation]::item {{ padding: 8px; margin: 1px 0; border-radius: 7px;
            border: 1px solid transparent; }}
        QListWidget[role=navigation]::item:hover {{ background: rgba(255, 255, 255, 20); }}
        QListWidget[role=navigation]::item:selected {{ background: rgba(255, 255, 255, 38); color: white; }}
        QListWidget[role=navigation]::item:focus {{ border-color: rgba(255, 255, 255, 130); }}
        QPushButton {{ background: {surface}; border: 1px solid {border}; border-radius: 7px; padding: 7px 15px;
            outline: none; }}
        QPushButton:hover, QPushButton:pressed {{ background: {hover}; }}
        QPushButton:focus {{ border: 2px solid {accent}; padding: 6px 14px; }}
        QPushButton::menu-indicator {{ image: none; width: 0; }}
        QPushButton:disabled {{ background: {subtle}; border-color: {divider}; color: {disabled}; }}
        {button_rules}
        QPushButton[role=link] {{ background: transparent; border: 1px solid transparent; padding: 2px 0;
            border-radius: 3px; text-align: left; }}
        QPushButton[role=link]:enabled {{ color: {accent}; }}
        QPushButton[role=link]:focus {{ border: 1px dotted {accent}; }}
        QPushButton[role=help] {{ background: transparent; color: {SIDEBAR_TEXT_COLOR}; border: 1px solid transparent;
            padding: 8px 10px; text-align: left; }}
        QPushButton[role=help]:hover {{ background: rgba(255, 255, 255, 20); }}
        QPushButton[role=help]:focus {{ border-color: {SIDEBAR_TEXT_COLOR}; }}
        {notice_rules}
        QLineEdit[role=field] {{ background: {surface}; border: 1px solid {border}; border-radius: 6px;
            padding: 6px 8px; }}
        QLineEdit[role=field]:focus {{ border: 2px solid {accent}; padding: 5px 7px; }}
        QLineEdit[role=field]:disabled {{ background: {subtle}; border-color: {divider}; color: {disabled}; }}
        QCheckBox, QRadioButton {{ spacing: 8px; }}
        QCheckBox:disabled, QRadioButton:disabled {{ color: {disabled}; }}
        QCheckBox::indicator, QRadioButton::indicator, QListView::indicator {{ width: 14px; height: 14px;
            background: {surface}; border: 1px solid {disabled}; border-radius: 4px; }}
        QRadioButton::indicator {{ border-radius: 8px; }}
        QCheckBox::indicator:checked, QRadioButton::indicator:checked, QListView::indicator:checked {{
            background: {accent_fill}; border-color: {accent_fill}; image: url("{icons}/tick.svg"); }}
        QRadioButton::indicator:checked {{ image: url("{icons}/dot.svg"); }}
        QCheckBox::indicator:disabled, QRadioButton::indicator:disabled, QListView::indicator:disabled {{
            background: {border}; border-color: {border}; }}
        QCheckBox::indicator:unchecked:disabled, QRadioButton::indicator:unchecked:disabled {{ background: {hover}; }}
        QComboBox {{ background: {surface}; border: 1px solid {border}; border-radius: 7px; padding: 7px 10px; }}
        QComboBox:focus {{ border: 2px solid {accent}; padding: 6px 9px; }}
        QComboBox::drop-down {{ border: none; width: 22px; }}
        QComboBox::down-arrow {{ image: url("{icons}/chevron.svg"); width: 12px; height: 12px; }}
        QComboBox QAbstractItemView {{ selection-background-color: {selection}; selection-color: {text.name()}; }}
        QMenu {{ background: {surface}; border: 1px solid {border}; padding: 4px; }}
        QMenu::item {{ padding: 6px 18px; border-radius: 4px; }}
        QMenu::item:selected {{ background: {selection}; color: {text.name()}; }}
        QMenu::item:disabled {{ color: {muted}; background: transparent; }}
        QMenu::separator {{ height: 1px; background: {divider}; margin: 4px 8px; }}
        QAbstractScrollArea::corner {{ border: none; }}
        QPlainTextEdit {{ background: {surface}; border: 1px solid {divider}; border-radius: 6px; padding: 4px; }}
        QPlainTextEdit[readOnly="false"]:!focus {{ border-color: {border}; }}
        QPlainTextEdit:focus {{ border-color: {accent}; }}
        QAbstractItemView[role=list] {{ background: {surface}; border: 1px solid {divider};
            selection-background-color: {selection}; selection-color: {text.name()};
            alternate-background-color: {subtle}; }}
        QListView[role=list]::item {{ padding: 6px; }}
        QListView[role=list]::item:selected {{ background: {selection}; color: {text.name()}; }}
        QTableView[role=list]::item {{ border-bottom: 1px solid {hover}; padding: 0 5px; }}
        QTableView[role=list]::item:selected {{ background: {selection}; color: {text.name()}; }}
        QTableView[role=list] {{ outline: none; }}
        QAbstractItemView[role=list]:focus {{ border-color: {accent}; }}
        QHeaderView::section {{ background: {surface}; color: {muted}; border: none; border-bottom: 1px solid {divider};
            padding: 7px 8px; }}
        QProgressBar {{ background: {divider}; border: none; border-radius: 2px; max-height: 4px; }}
        QProgressBar::chunk {{ background: {accent}; border-radius: 2px; }}
        QScrollBar {{ background: transparent; }}
        QScrollBar:vertical {{ width: 12px; }}
        QScrollBar:horizontal {{ height: 12px; }}
        QScrollBar::handle {{ background: {border}; border-radius: 3px; margin: 3px; min-height: 24px;
            min-width: 6px; }}
        QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
        QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
    """
