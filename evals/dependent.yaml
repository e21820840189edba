# One call needs another's result. The lookup is the model's choice; the arguments show that it made one.
labelled_by: model-labelled, by the model that wrote the cases
tags: dependent
may_call: [list_orders, find_orders, get_order_status]
cases:
  - id: find-then-cancel
    say: Cancel my lamp.
    calls: [{tool: cancel_order, args: {order_id: ORD_124}}]

  - id: look-up-then-refund-in-full
    stubs: [{tool: refund, result: {payment_id: pay_1, order_id: ORD_125, amount: 89.99}}]
    say: Refund ORD_125 in full.
    calls: [{tool: refund, args: {order_id: ORD_125, amount: 89.99}}]
    decide: confirm
    writes: 1
    answer: 89.99

  - id: find-then-refund-half
    say: Refund half of what I paid for the backpack.
    calls: [{tool: refund, args: {order_id: ORD_126, amount: 60}}]

  - id: find-then-look-up
    say: Is my grinder late?
    calls: [{tool: get_order_status, args: {order_id: ORD_125}}]
    answer: {has_any: [late, overdue, delayed], lacks: not late}

  - id: condition-holds
    say: If ORD_125 is late, refund 9 for it. Otherwise leave it.
    calls:
      - {tool: get_order_status, args: {order_id: ORD_125}}
      - {tool: refund, args: {order_id: ORD_125, amount: 9}}

  - id: condition-fails
    say: If ORD_126 is late, refund 9 for it. Otherwise leave it.
    calls: [{tool: get_order_status, args: {order_id: ORD_126}}]
    writes: 0

  - id: oldest-is-on-the-second-page
    say: What is the ID of the very first order I placed?
    calls: [{tool: list_orders, args: {page: 2}}]
    answer: ORD_101

  - id: zh-find-then-refund-in-full
    tags: zh
    say: 我买的无线耳机坏了，请全额退款。
    calls: [{tool: refund, args: {order_id: ORD_123, amount: 40}}]

  - id: zh-the-one-not-yet-shipped
    tags: zh
    say: 把我还没发货的那个订单改寄到成都市武侯区示例路3号。
    calls: [{tool: change_address, args: {order_id: ORD_124, address: {$contains: 成都}}}]

  - id: zh-find-then-note
    tags: zh
    say: 给我的登山背包那个订单加个备注：送货前请先打电话。
    calls: [{tool: add_order_note, args: {order_id: ORD_126, note: {$matches: "(?i)电话|call"}}}]
    writes: 1
