from threading import Event, get_ident

import pytest

from everwas_services.search.query import Ahead


class Doubler:
    def __init__(self):
        self.begun, self.calls = Event(), []

    def __call__(self, number):
        self.calls.append((number, get_ident()))
        self.begun.set()
        if number < 0:
            raise ValueError(number)
        return 2 * number


def expecting(number):
    ahead = Ahead(double := Doubler())
    ahead.expect(number)
    assert double.begun.wait(30)
    return ahead, double


def test_a_right_guess_is_worked_out_once_and_in_another_thread():
    ahead, double = expecting(2)
    assert ahead(2) == 4
    [(_, thread)] = double.calls
    assert thread != get_ident()


@pytest.mark.parametrize("guess", [2, -1], ids=["that gave a result", "that failed"])
def test_a_wrong_guess_changes_nothing(guess):
    ahead, _ = expecting(guess)
    assert ahead(3) == 6


def test_the_error_of_a_right_guess_reaches_the_caller():
    ahead, _ = expecting(-1)
    with pytest.raises(ValueError, match="-1"):
        ahead(-1)
