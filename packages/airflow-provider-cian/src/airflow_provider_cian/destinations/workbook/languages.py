"""The workbook's words and date formats, in English and Russian."""

from __future__ import annotations

from typing import NamedTuple

from ...schema import layout


class Language(NamedTuple):
    words: dict[str, str]
    day_in_cell: str
    day_on_axis: str
    day_in_title: str


_WORDS = {
    "summary": ("Summary", "Сводка"),
    "daily": ("By day", "По дням"),
    "records": ("Records", "Обращения"),
    "title": ("Calls and chats from Cian", "Звонки и чаты с Циан"),
    "note": ("A contact is targeted when Cian bills it.", "Целевое обращение — то, за которое Циан списал деньги."),
    "contacts": ("Contacts", "Обращения"),
    "targeted": ("Targeted", "Целевые"),
    "spend": ("Spend, ₽", "Расход, ₽"),
    "cost": ("Cost per targeted contact, ₽", "Цена целевого обращения, ₽"),
    "chart": ("Daily spend, ₽", "Расход по дням, ₽"),
    "total": ("Total", "Итого"),
    "subtotal": ("Cabinet total", "Итого по кабинету"),
    "yes": ("yes", "да"),
    "no": ("no", "нет"),
} | {field.name: (field.en, field.ru) for field in layout(add_account_id=True)}

LANGUAGES = {
    "en": Language({key: english for key, (english, _) in _WORDS.items()}, "yyyy-mm-dd", "mmm d", "%Y-%m-%d"),
    "ru": Language({key: russian for key, (_, russian) in _WORDS.items()}, "dd.mm.yyyy", "dd.mm", "%d.%m.%Y"),
}
