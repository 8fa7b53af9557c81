"""Arrays in, arrays out: classes from words and answers, and what to ask next."""
