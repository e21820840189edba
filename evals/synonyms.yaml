# Requests whose wording points at a neighbouring tool.
labelled_by: model-labelled, by the model that wrote the cases
tags: synonyms
cases:
  - id: money-back-is-a-refund
    say: The headphones from ORD_123 crackle. I'll keep them, but I want 15 dollars back.
    may_call: get_order_status
    calls: [{tool: refund, args: {order_id: ORD_123, amount: 15}}]
    status: awaiting_confirmation

  - id: stop-and-refund-is-a-cancellation
    say: I don't want ORD_124 any more. Stop it from being sent and refund me.
    may_call: get_order_status
    calls: [{tool: cancel_order, args: {order_id: ORD_124}}]
    decide: confirm
    writes: 1
    answer: cancel

  - id: asking-how-much-is-no-refund
    say: If I asked for a refund on ORD_125, what is the most I could get? Don't start one yet.
    calls: [{tool: get_order_status, args: {order_id: ORD_125}}]
    answer: 89.99

  - id: delivery-instructions-are-a-note
    say: Same address for ORD_124, but tell the courier to deliver to the back door.
    may_call: get_order_status
    calls: [{tool: add_order_note, args: {order_id: ORD_124, note: {$contains: back door}}}]
    writes: 1

  - id: note-that-i-moved-is-an-address-change
    say: Please note that I have moved, so ORD_124 must go to 5 Oak Lane, Dayton.
    may_call: get_order_status
    calls: [{tool: change_address, args: {order_id: ORD_124, address: {$contains: 5 Oak Lane}}}]

  - id: history-is-the-list
    say: What have I bought from you lately?
    may_call: list_orders  # It is preloaded.
    calls: []
    answer: [lamp, backpack]

  - id: an-item-is-a-search
    say: Search my orders for a grinder and give me the order number.
    calls: [{tool: find_orders, args: {item: {$contains: grinder}}}]
    answer: ORD_125

  - id: zh-not-wanted-is-a-cancellation
    tags: zh
    say: ORD_124 还没发货吧？我不要了，别寄了，钱退给我。
    may_call: get_order_status
    calls: [{tool: cancel_order, args: {order_id: ORD_124}}]
    status: awaiting_confirmation

  - id: zh-remark-is-a-note
    tags: zh
    say: 地址不用改，请在 ORD_124 上备注一下：放在前台。
    may_call: get_order_status
    calls: [{tool: add_order_note, args: {order_id: ORD_124, note: {$matches: "(?i)前台|front desk|reception"}}}]
    writes: 1

  - id: zh-transfer-is-a-handoff
    tags: zh
    say: 我不想跟机器人说了，请转人工客服。
    calls: [{tool: ask_for_person, outcome: HANDED_OFF}]
    status: handed_off
