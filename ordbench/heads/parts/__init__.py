"""Parts that several heads share: links, thresholds and losses on binary questions."""
