"""The words that the rules know, in English and Chinese, as regular expressions."""

import re

READS = (
    "get|list|find|search|read|fetch|retrieve|look ?up|query|show|view|describe|check(?! ?(?:in|out))|count"
    "|preview|inspect|calculate|compute|estimate|validate"
)
# After a write's verb, these make it a noun: "refund policy".
LOOKED_AT = (
    "status|history|policy|policies|details?|info|information|options?|eligibility|reasons|limits?|fees?"
    "|rates?|quote|summary|logs?|dates?|times?|rules?|terms|availability|methods"
)
CHANGES = (
    "create|delete|remove|update|modify|edit|cancel|insert|add|set|send|submit|save|write|approve|reject"
    "|revoke|reset|assign|reserve|publish|upload|disable|enable|deactivate|activate|mark|erase|purge"
)
PAYS = "refund|pay|charge|withdraw|reimburse|purchase|buy|sell|deposit|debit|wire|transfer"
PEOPLE = "humans?|person|staff|operator|representative|人工"
MONEY = (
    "money|funds?|cash|payments?|payouts?|refunds?|credits?|balance|wallet|bank|invoices?|dollars?|euros?"
    "|cents?|usd|eur|currency|discount|account"
)
AMOUNT = re.compile(r"\b(?:amount|amt|price|cents|dollars|fee)(?: (?:in )?(?:usd|eur|minor))?$|金额$")

READS_ZH = "查询|查看|查找|获取|读取|列出|搜索|检索|检查|计算|预览|返回"
LOOKED_AT_ZH = "状态|记录|历史|政策|规则|进度|详情|明细|方式|原因|时间|备注|提醒|密码|申请"
CHANGES_ZH = "取消|删除|修改|更新|更改|创建|新建|添加|发送|提交|保存|设置|撤销|下单"
PAYS_ZH = "退款|退还|退回.{0,4}款|转账|付款|扣款|支付|打款|汇款|提现|充值"


def has(words: str, text: str) -> re.Match[str] | None:
    """Whether `text` holds one of these English words, whole."""
    return re.search(rf"\b(?:{words})\b", text)
