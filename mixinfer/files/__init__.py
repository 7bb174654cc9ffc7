"""Reading events from physicists' files. Each format's library is imported only when it is needed."""

from mixinfer.files.events import column_names, read_columns

__all__ = ["column_names", "read_columns"]
