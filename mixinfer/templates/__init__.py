"""From samples and histograms to yields in bins, with their errors."""
