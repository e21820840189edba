"""How a currency is written before or after a number."""

import re

# ISO 4217, without the codes that are also words or names in capitals, such as ALL, TOP and AMD.
_CODES = (
    "AED AFN AOA ARS AUD AZN BAM BBD BDT BGN BHD BIF BMD BND BRL BSD BTN BWP BYN BZD CAD CDF CHF CLP CNY COP "
    "CRC CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD GBP GHS GMD GNF GTQ GYD HKD HNL HTG HUF IDR ILS INR IQD "
    "IRR ISK JMD JOD JPY KES KGS KHR KMF KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MRU "
    "MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR "
    "SBD SCR SDG SEK SGD SLE SRD SSP SYP SZL THB TJS TMT TND TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV "
    "WST XAF XCD XOF XPF YER ZAR ZMW RMB NTD USDT USDC"
)
CODES = "|".join(sorted(_CODES.split(), key=len, reverse=True))
HUNDREDTHS = r"(?i:cents?|pence|paise|centimes?|centavos?|céntimos?)\b|¢|美分"
THOUSANDTHS = re.compile(r"BHD|IQD|JOD|KWD|LYD|OMR|TND|KD|BD|USD[TC]|(?i:dinar)|د\.|دينار")
"""Those that are written with three decimals."""

_SIGNS = r"[$£¥֏؋৳฿៛\u20a0-\u20c0]"
_SHORT = (
    rf"(?:{CODES}|(?i:usd|eur|gbp|inr|cny|rmb)|Rs\.?|Rp\.?|RM|KD|BD|Ksh|KSh|[kK]r\.?|Fr\.|zł|Kč|TL|S/\.?)"
)
_NAMES = (
    r"(?i:(?:dollar|euro|pound|rupee|peso|franc|dirham|riyal|dinar|shilling|shekel|lira|ro?uble|buck|zloty)s?"
    r"|yuan|yen|won|rand|baht|naira|ringgit|rupiah|dong|reais|quid|kron[aeo][rn]?|franken|dólar(?:es)?|lei"
    r"|руб(?:л[а-я]+)?|грн|лв|đồng|đ)|Ft"
)
_QUALIFIER = (
    r"(?:(?:US|U\.S\.|Hong Kong|New Zealand|Swiss|Saudi|Kuwaiti|UAE|[A-Z][a-z]+(?:an|ese|ish)|de) |d')"
)
_UNSPACED = (
    r"[美欧歐日港韩韓澳加台]?[元圆圓]|人民币|英镑|英鎊|美金|円|ドル|ユーロ|원|달러|रुप[येए]+|บาท|ريال|ریال|درهم|دينار|جنيه"
    r"|ر\.س\.?|د\.[إكبأت]\.?|[块塊](?:钱|錢|(?![\u4e00-\u9fff])|(?=[的了吧左]))"
)
# Text that runs from right to left has direction marks around its numbers.
_GAP = r"[ \u200e\u200f]{0,3}"

BEFORE = re.compile(rf"(?:{_SIGNS}|(?<![A-Za-z]){_SHORT}|\bR |人民币|रु\.?){_GAP}[-−]?\Z")
AFTER = re.compile(
    rf"(?:[.,]-|(?<=[a-zс-я])\.(?= (?:€|EUR|CHF|zł|₽|руб)))?{_GAP}"
    rf"(?:(?:{_SHORT}|{_QUALIFIER}?(?:{_NAMES}))(?![^\W\u3000-\ud7ff])|{_UNSPACED}|(?P<hundredths>{HUNDREDTHS})"
    # In "2 $5 coupons" the sign is the next number's.
    rf"|(?:US|CA|A|R)?\$(?! ?\d)|(?!\$){_SIGNS}(?!\d)|(?<=\d)€)"
)
