"""The tables, figures, page and output folder of a report, from results alone."""
