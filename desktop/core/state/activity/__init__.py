"""The activity log of tool calls and setting changes: ids, sizes and outcomes, never content or search terms."""

from desktop.core.state.activity.events import NON_CALL_ACTIONS, OUTCOMES, Event, Filter, Outcome, Row
from desktop.core.state.activity.log import ActivityLog

__all__ = ["NON_CALL_ACTIONS", "OUTCOMES", "ActivityLog", "Event", "Filter", "Outcome", "Row"]
