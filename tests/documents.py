"""Documents as people write them. A bar marks where a model of sentences should get a new one."""

CUT = [
    "Interview with David Cameron\n\n|Angela Merkel arrived on Monday.",
    "Interview with Prime Minister David Cameron\n|Angela Merkel arrived on Monday.",
    "Head of Research, Massachusetts General Hospital\n|Boston",
    "The delegation went on from there to its hotel in the heart of New\nYork, as this page tells at length, and in "
    f"much more detail than\nhttps://example.com/{'a' * 80}",
    "Best regards,\n|John Smith\n|Acme Corp\n|London",
    "We have offices in these cities, and we plan to open several more next year:\n|Oslo\n|Lima\n|New York",
    "- the first point of the agenda is the yearly budget of Orion Labs\n|- the second is the move to Oslo",
    "Dr. Smith met J. K. Rowling in St. Louis at 3.30 p.m. today. |Mr . Jones of Acme Inc. did not! |Why? |No idea...",
    'He said "Go to Oslo." |She didn\'t. |See example.com for more.',
    "The meeting was opened on Monday morning by David\nCameron, who had flown in from London. |It was short.",
    "a narrow column of text from David\nand Angela, wrapped early",
    "李明毕业于北京大学。|他说：“我在上海工作！”|王芳呢？|她在深圳",
    "李明先生出生于一九六三年，工科学士，高级工程师，北京\n物资学院客座副教授。\n|1、北京\n|2、上海",
]
PIECES = ["Ada ", "Oslo", "met ", "Dr", ". ", ".", "! ", "。", "北", "\n", "\r\n", "\u2028", "- ", " ", "😀", "a" * 30]
