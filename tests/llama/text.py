"""Seeded text for a shop's support assistant, with a natural mix of words, figures and JSON."""

import re
from random import Random

# By the name that stands for them in a sentence, the choices.
PHRASES = {
    "person": "the customer|a reseller|the account holder|a first-time buyer|the recipient of a gift|"
    "a supervisor|the warehouse team|our courier|a business client|the billing department",
    "item": "espresso machine|standing desk|rain jacket|cast-iron skillet|cordless drill|wool blanket|"
    "road bicycle|air purifier|bookshelf|camping stove|mechanical keyboard|dehumidifier",
    "fault": "arrived with a cracked housing|was left at the wrong address|stopped working after a week|"
    "is missing several screws|doesn't match the photographs|was charged twice|is still held at customs|"
    "makes a rattling noise|came in the wrong colour|has been recalled by its manufacturer",
    "act": "offer a replacement|ask for a photograph of the label|refund the delivery fee|"
    "escalate the ticket|confirm the postal address|arrange a collection|check the warranty|"
    "apologise once, briefly|issue store credit|explain the next steps in plain language|"
    "verify the serial number",
    "when": "before closing the conversation|within two working days|unless fraud is suspected|"
    "as soon as the carrier confirms it|even during the holiday season|without waiting for approval|"
    "once the parcel has been inspected|if the receipt can be found|at no extra charge",
    "city": "Rotterdam|Leeds|Kraków|Lyon|Gothenburg|Porto|Cork|Turin|Leipzig|Zaragoza",
    "field": "order_id|customer_email|sku|reason|postal_code|currency|tracking_number|locale|note|warehouse",
}
RULES = (
    "If {person} reports that the {item} {fault}, {act} {when}.",
    "Never promise a date to {person}; instead, {act} and then {act}.",
    "Orders above €{number} that ship from {city} are insured, so {act} {when}.",
    "When a {item} {fault}, it is usually quicker to {act} than to {act}.",
    "Remember that {person} may not have read our terms (section {number}), and {act}.",
    "The depot in {city} handles every {item}, and will {act} {when}.",
    'Do not say "that is our policy". Tell {person} what you can do: {act}, {when}.',
)
QUESTIONS = (
    "Hi, my {item} {fault}. Could you {act}?",
    "I ordered a {item} to {city} and it {fault}, so what happens now?",
    "Last time {person} told me that you would {act} {when}. Is that still true?",
    "Sorry to bother you again, but the {item} from order {number} {fault}!",
)
ANSWERS = (
    "I'm sorry that the {item} {fault}.",
    "We can {act} {when}, and I have told {person} in {city}.",
    "Your reference is {number}. Someone will {act} {when}.",
    "For a {item}, the best option is to {act}.",
)
TOOL_NAMES = (
    *("find_order", "track_parcel", "issue_refund", "create_return_label", "check_stock", "update_address"),
    *(
        "search_help_articles",
        "escalate_ticket",
        "apply_voucher",
        "book_collection",
        "get_invoice",
        "cancel_order",
    ),
)


def _sentences(random, patterns, count):
    def fill(slot):
        return str(random.randrange(10, 900)) if slot[1] == "number" else random.choice(_choices(slot[1]))

    return " ".join(re.sub(r"{(\w+)}", fill, random.choice(patterns)) for _ in range(count))


def _choices(name):
    return PHRASES[name].split("|")


def policy(seed, paragraphs):
    random = Random(seed)
    titles = random.sample(_choices("item"), paragraphs)
    return "".join(f"## {it.title()}\n{_sentences(random, RULES, random.randint(2, 5))}\n\n" for it in titles)


def question(seed):
    random = Random(f"question {seed}")
    return _sentences(random, QUESTIONS, random.randint(2, 3))


def answer(seed):
    random = Random(f"answer {seed}")
    return _sentences(random, ANSWERS, random.randint(2, 5))


def tool(name):
    random = Random(name)
    fields = random.sample(_choices("field"), random.randint(1, 3))
    properties = {it: {"type": "string", "description": f"The {it.replace('_', ' ')}."} for it in fields}
    return {
        "name": name,
        "description": f"{name.replace('_', ' ').capitalize()}. {_sentences(random, RULES, 1)}",
        "parameters": {"type": "object", "properties": properties, "required": fields[:1]},
    }
