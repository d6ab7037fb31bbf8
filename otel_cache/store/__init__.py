"""Where calls are kept, and the SQL engines that read them."""
