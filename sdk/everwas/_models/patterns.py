"""The shapes that names must have."""

import re
import unicodedata

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")


def normalised(name: str) -> str:
    """The one spelling of names that look the same: in NFC, with no invisible marks or surplus white space."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split()) or name


def in_words(rule: str) -> WrapValidator:
    """Has a field that misses its pattern report this rule instead of the regular expression."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError as error:
            if error.errors()[0]["type"] == "string_pattern_mismatch":
                raise ValueError(rule) from None
            raise

    return WrapValidator(validate)
