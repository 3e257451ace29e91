"""The access preset selector, used by setup and the Access page."""

from collections.abc import Callable, Sequence

from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QButtonGroup, QFrame, QGridLayout, QRadioButton, QWidget

from desktop.facade.presets import Preset
from desktop.facade.types import Policy, Rules
from desktop.ui.background import ignore_result
from desktop.ui.formatting import format_locked_by
from desktop.ui.widgets import Label, create_column, set_checked_silently, set_role


class _PresetCard(QFrame):
    def __init__(self, preset: Preset, policy: Policy) -> None:
        super().__init__()
        is_allowed = preset.is_within(policy.limits)
        self.radio_button = QRadioButton(preset.title)
        self.radio_button.setEnabled(is_allowed)
        description = Label(preset.meaning if is_allowed else format_locked_by(policy), "muted")
        description.setIndent(24)
        self.radio_button.setAccessibleDescription(description.text())
        set_role(self, "choice").setLayout(create_column(self.radio_button, description, None, spacing=2, margin=10))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.radio_button.click()

    def update_checked_style(self) -> None:
        self.setProperty("chosen", self.radio_button.isChecked())
        self.style().polish(self)


class PresetSelector(QWidget):
    def __init__(
        self,
        presets: Sequence[Preset],
        policy: Policy,
        on_select: Callable[[Preset], object] = ignore_result,
        column_count: int = 1,
    ) -> None:
        super().__init__()
        self._limits, self._on_select = policy.limits, on_select
        self._cards = {preset: _PresetCard(preset, policy) for preset in presets}
        grid, group = QGridLayout(self), QButtonGroup(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(8)
        for index, card in enumerate(self._cards.values()):
            grid.addWidget(card, index // column_count, index % column_count)
            grid.setColumnStretch(index % column_count, 1)
            group.addButton(card.radio_button)
            card.radio_button.toggled.connect(self._on_toggled)

    @property
    def preset(self) -> Preset:
        return next(preset for preset, card in self._cards.items() if card.radio_button.isChecked())

    def show_rules(self, rules: Rules) -> None:
        effective_rules = rules.apply_limits(self._limits)
        matching_card = next(card for preset, card in self._cards.items() if preset.matches(effective_rules))
        set_checked_silently(matching_card.radio_button, True)
        self._update_card_styles()

    def _on_toggled(self, is_on: bool) -> None:
        if is_on:
            self._update_card_styles()
            self._on_select(self.preset)

    def _update_card_styles(self) -> None:
        for card in self._cards.values():
            card.update_checked_style()
