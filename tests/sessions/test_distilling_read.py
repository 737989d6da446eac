"""Handoffs from plain sessions in each promised language, with the built-in reader."""

import pytest

from everwas.protocols import Turn
from everwas_pipelines.distilling import distil
from everwas_services.models.plugins import make_reader
from everwas_services.settings import load_settings

SESSIONS = {
    "en": ("Add paging to the orders page.", "We still need to renew the domain.", "I have renewed the domain."),
    "de": (
        "Bau eine Suche in die Startseite ein.",
        "Wir müssen noch die Backups einrichten.",
        "Ich habe die Backups eingerichtet.",
    ),
    "es": ("Añade un buscador a la página.", "Todavía hay que renovar el dominio.", "Ya he renovado el dominio."),
    "fr": ("Ajoute un filtre à la liste.", "Il reste à traduire la documentation.", "J'ai traduit la documentation."),
    "pt": ("Adicione um filtro à lista.", "Ainda falta renovar o certificado.", "Já renovei o certificado."),
    "zh": ("请给订单页面加上分页。", "接下来还需要续费域名。", "域名已经续费了。"),
}


@pytest.fixture(scope="module")
def reader():
    return make_reader(load_settings())


@pytest.mark.parametrize("language", SESSIONS)
def test_one_session_opens_an_item_and_the_next_closes_it(reader, language):
    task, item, report = SESSIONS[language]
    first = distil([Turn("user", task), Turn("assistant", "OK."), Turn("user", item)], reader)
    assert first.summary.startswith(f"Goals:\n- {task}") and [each.text for each in first.next] == [item]
    second = distil([Turn("assistant", report)], reader, open_items=[item])
    assert (second.closed, second.next) == ((0,), ())
