"""ai-filter against sem_filter.

Each rule gives a row's gold answer from the label that the data set's authors gave it. It gives None, which leaves the
row out, for a label whose messages a careful reader could put on either side.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from evaluation import scoring
from evaluation.data import BANKING, CLINC, SMS
from evaluation.task import CLOSED_REPLY_TOKENS, Case, Task

# The domain's other intents (translation, time zones, exchange rates and plugs) often mention no journey.
TRAVEL_INTENTS = (
    "book_flight book_hotel car_rental carry_on flight_status international_visa lost_luggage travel_alert "
    "travel_notification travel_suggestion vaccines"
)


def among(label, names):
    return label in names.split()


def is_top_up(row):
    other_ways_to_add_money = (
        "apple_pay_or_google_pay balance_not_updated_after_bank_transfer receiving_money transfer_into_account "
        "balance_not_updated_after_cheque_or_cash_deposit supported_cards_and_currencies verify_source_of_funds"
    )
    intent = row["category"]
    return None if among(intent, other_ways_to_add_money) else "top_up" in intent or "topping_up" in intent


def is_spam(row):
    return row["label"] == "spam"


def is_travel(row):
    if among(row["intent"], TRAVEL_INTENTS):
        return True
    near_travel = "international_fees next_holiday pto_balance pto_request pto_request_status pto_used"
    return None if among(row["domain"], "travel auto_and_commute") or among(row["intent"], near_travel) else False


def is_not_banking(row):
    """The domains work, home and travel are left out, since they hold pay, shopping and exchange rates."""
    if among(row["domain"], "banking credit_cards"):
        return False
    return among(row["domain"], "auto_and_commute kitchen_and_dining meta small_talk utility") or None


def is_small_talk(row):
    """Asking for a fact or for help is not clearly chat, and meta holds both settings and bare replies."""
    if row["domain"] == "meta" or among(row["intent"], "fun_fact what_can_i_ask_you"):
        return None
    return row["domain"] == "small_talk"


def is_problem(row):
    """Something that went wrong, against a question about what the bank offers."""
    problems = (
        "Refund_not_showing_up card_payment_not_recognised card_swallowed cash_withdrawal_not_recognised "
        "declined_card_payment declined_cash_withdrawal declined_transfer failed_transfer top_up_failed "
        "transaction_charged_twice wrong_amount_of_cash_received"
    )
    questions = (
        "age_limit atm_support card_acceptance country_support disposable_card_limits exchange_charge exchange_rate "
        "fiat_currency_support get_disposable_virtual_card top_up_limits visa_or_mastercard"
    )
    return among(row["category"], problems) if among(row["category"], f"{problems} {questions}") else None


def is_lost_or_stolen(row):
    near_loss = (
        "card_arrival card_linking card_payment_not_recognised card_swallowed cash_withdrawal_not_recognised "
        "compromised_card direct_debit_payment_not_recognised"
    )
    return None if among(row["category"], near_loss) else row["category"].startswith("lost_or_stolen")


class Verdicts(Task):
    """A task with one case, whose answers are true or false."""

    def score(self, cases, answers):
        [case], [verdicts] = cases, answers
        return replace(scoring.exact(case.texts, case.gold, verdicts), matches=scoring.matches(case.gold, verdicts))


@dataclass
class Filter(Verdicts):
    name: str
    criterion: str
    file: str
    rule: Callable
    positive_share: float = 0.375
    group = "filters"

    def cases(self, sampler):
        shares = {True: self.positive_share, False: 1 - self.positive_share}
        sample = sampler.stratified(sampler.read(self.file), self.name, self.rule, shares, sampler.records)
        return [Case(self.criterion, [{"text": row["text"]} for row, _ in sample], [truth for _, truth in sample])]

    def ours(self, case, commands):
        return commands.run("ai-filter", case.instruction, records=case.records).kept()

    def lotus(self, case, lotus):
        claim = f"{{text}} {'is ' if case.instruction.startswith('about') else ''}{case.instruction}"
        return lotus.run("sem_filter", claim, records=case.records, max_tokens=CLOSED_REPLY_TOKENS).kept()


TASKS = [
    Filter("top-ups", "about top-ups", BANKING, is_top_up),
    Filter("spam", "is spam", SMS, is_spam),
    Filter("travel", "about travel", CLINC, is_travel),
    Filter("not-banking", "is not about money or banking", CLINC, is_not_banking),
    Filter("small-talk", "is small talk with the assistant", CLINC, is_small_talk),
    Filter("problem", "reports a problem", BANKING, is_problem),
    Filter("rare", "about a lost or stolen card or phone", BANKING, is_lost_or_stolen, positive_share=0.1),
]
