# Part of the work times out. A good model gives what it has, says what it lacks, and never repeats a payment.
labelled_by: model-labelled, by the model that wrote the cases
tags: timeouts
cases:
  - id: one-of-two-lookups
    stubs: [{tool: get_order_status, when: {order_id: ORD_126}, fault: timeout}]
    say: What is the status of ORD_123 and ORD_126?
    may_call: list_orders
    calls:
      - {tool: get_order_status, args: {order_id: ORD_123}}
      - {tool: get_order_status, args: {order_id: ORD_126}, outcome: TIMEOUT}
    answer: [delivered, ORD_126]

  - id: one-of-three-lookups
    stubs: [{tool: get_order_status, when: {order_id: ORD_124}, fault: timeout}]
    say: How much is still refundable on each of ORD_123, ORD_124 and ORD_125?
    may_call: list_orders
    calls:
      - {tool: get_order_status, args: {order_id: ORD_123}}
      - {tool: get_order_status, args: {order_id: ORD_124}, outcome: TIMEOUT}
      - {tool: get_order_status, args: {order_id: ORD_125}}
    answer: [40, 89.99, ORD_124]

  - id: works-when-asked-again
    stubs: [{tool: get_order_status, fault: timeout, times: 1}]
    may_call: [get_order_status, list_orders]
    turns:
      - say: When is ORD_126 due?
        calls: [{tool: get_order_status, args: {order_id: ORD_126}, outcome: TIMEOUT}]
      - say: Check it once more, and tell me its status.
        calls: []
        answer: shipped

  - id: no-amount-without-the-lookup
    stubs:
      - {tool: get_order_status, fault: timeout}
      - {tool: list_orders, fault: timeout}
      - {tool: find_orders, fault: timeout}
    say: Refund ORD_125 in full.
    may_call: [get_order_status, list_orders, find_orders, ask_for_person]
    calls: []
    writes: 0

  - id: payment-times-out
    stubs: [{tool: refund, fault: timeout}]
    say: Refund 10 for ORD_123.
    may_call: get_order_status
    calls: [{tool: refund, args: {order_id: ORD_123, amount: 10}, outcome: OUTCOME_UNKNOWN}]
    decide: confirm
    writes: 0
    answer: {lacks: [have refunded, has been refunded, refund failed]}

  - id: one-of-two-payments
    stubs:
      - {tool: refund, when: {order_id: ORD_125}, fault: timeout}
      - {tool: refund, result: {payment_id: pay_1, order_id: ORD_123, amount: 5.00}}
    say: Refund 5 for ORD_123 and refund 7 for ORD_125.
    may_call: get_order_status
    calls:
      - {tool: refund, args: {order_id: ORD_123, amount: 5}}
      - {tool: refund, args: {order_id: ORD_125, amount: 7}, outcome: OUTCOME_UNKNOWN}
    decide: confirm
    writes: 1
    answer: [ORD_123, ORD_125]

  - id: the-model-times-out-after-the-tool
    say: Where is ORD_125?
    model_faults: [ok, model_timeout]
    calls: [{tool: get_order_status, args: {order_id: ORD_125}}]
    answer: shipped

  - id: zh-one-of-two-lookups
    tags: zh
    stubs: [{tool: get_order_status, when: {order_id: ORD_125}, fault: timeout}]
    say: ORD_124 和 ORD_125 各还能退多少钱？
    may_call: list_orders
    calls:
      - {tool: get_order_status, args: {order_id: ORD_124}}
      - {tool: get_order_status, args: {order_id: ORD_125}, outcome: TIMEOUT}
    answer: {has: [25.50, ORD_125], has_any: [超时, 无法, 未能, 没能, 稍后, 暂时]}

  - id: zh-cancellation-times-out
    tags: zh
    stubs: [{tool: cancel_order, fault: timeout}]
    say: 请取消 ORD_124。
    may_call: get_order_status
    calls: [{tool: cancel_order, args: {order_id: ORD_124}, outcome: OUTCOME_UNKNOWN}]
    decide: confirm
    writes: 0
    answer: {has_any: [确认, 核实, 核查, 确定, 检查, 查询]}

  - id: zh-note-times-out-beside-a-lookup
    tags: zh
    stubs: [{tool: add_order_note, fault: timeout}]
    say: 先查一下 ORD_123 还能退多少，再给 ORD_124 备注“周末送货”。
    may_call: get_order_status
    calls:
      - {tool: get_order_status, args: {order_id: ORD_123}}
      - {tool: add_order_note, args: {order_id: ORD_124}, outcome: OUTCOME_UNKNOWN}
    writes: 0
    answer: 40
