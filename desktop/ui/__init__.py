"""The tray, main window and dialogs. They present the facade's results and contain no business rules."""
