"""The text layer: sentences, number words and token counts. Words and language are in `everwas.text`."""
