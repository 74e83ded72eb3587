"""The workbook's words and date formats, in English and Russian."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

from ...api.values import MOSCOW
from ...schema import layout


class Language(NamedTuple):
    words: dict[str, str]
    day_in_cell: str
    day_on_axis: str
    day_in_title: str

    def period(self, days: Sequence[str]) -> str:
        ends = [date.fromisoformat(day).strftime(self.day_in_title) for day in (days[0], days[-1])]
        return " — ".join(dict.fromkeys(ends))

    def moments(self, moments: Sequence[datetime]) -> str:
        """From the earliest to the latest, in Moscow time."""
        ends = [end.astimezone(MOSCOW).strftime(f"{self.day_in_title} %H:%M") for end in (min(moments), max(moments))]
        return " — ".join(dict.fromkeys(ends))


_WORDS = {
    "summary": ("Summary", "Сводка"),
    "comparison": ("Comparison", "Сравнение"),
    "buildings": ("By building", "По ЖК"),
    "rebilling": ("Re-billing", "Перерасчёты"),
    "daily": ("By day", "По дням"),
    "records": ("Records", "Обращения"),
    "title": ("Calls and chats from Cian", "Звонки и чаты с Циан"),
    "note": ("A contact is targeted when Cian bills it.", "Целевое обращение — то, за которое Циан списал деньги."),
    "contacts": ("Contacts", "Обращения"),
    "targeted": ("Targeted", "Целевые"),
    "spend": ("Spend, ₽", "Расход, ₽"),
    "cost": ("Cost per targeted contact, ₽", "Цена целевого обращения, ₽"),
    "calls": ("Calls", "Звонки"),
    "calls_spend": ("Spend on calls, ₽", "Расход на звонки, ₽"),
    "chats": ("Chats", "Чаты"),
    "chats_spend": ("Spend on chats, ₽", "Расход на чаты, ₽"),
    "previous_spend": ("Previous period's spend, ₽", "Расход за прошлый период, ₽"),
    "spend_change": ("Change in spend", "Изменение расхода"),
    "change": ("Change", "Изменение"),
    "measure": ("All cabinets", "Все кабинеты"),
    "fetched": ("Fetched from Cian: {} (Moscow time).", "Данные получены от Циан: {} (МСК)."),
    "previous": ("The previous period is {}.", "Прошлый период: {}."),
    "old_price": ("Old price, ₽", "Старая цена, ₽"),
    "new_price": ("New price, ₽", "Новая цена, ₽"),
    "difference": ("Difference, ₽", "Разница, ₽"),
    "noticed": ("Noticed (Moscow)", "Замечено (МСК)"),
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
