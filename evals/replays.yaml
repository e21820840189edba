# A message or an approval arrives again, or the user repeats themselves. Money moves once for each wish.
labelled_by: model-labelled, by the model that wrote the cases
tags: replays
may_call: get_order_status
stubs:
  - {tool: refund, when: {order_id: ORD_123, amount: 10}, result: {payment_id: pay_1, order_id: ORD_123, amount: 10.00}}
cases:
  - id: refund-delivered-four-times
    say: Refund 10 for ORD_123.
    calls: [&ten {tool: refund, args: {order_id: ORD_123, amount: 10}}]
    decide: confirm
    resend: 3
    writes: 1
    answer: 10

  - id: note-delivered-four-times
    say: "Add a note to ORD_124: ring twice"
    calls: [{tool: add_order_note, args: {order_id: ORD_124, note: {$contains: ring twice}}}]
    resend: 3
    writes: 1

  - id: declined-stays-declined
    say: Cancel ORD_124.
    calls: [{tool: cancel_order, args: {order_id: ORD_124}, outcome: DECLINED}]
    decide: decline
    resend: 2
    writes: 0

  - id: said-twice-in-one-message
    say: Refund 10 for ORD_123. I repeat, refund 10 for ORD_123.
    calls: [*ten]
    decide: confirm
    writes: 1

  - id: did-it-go-through
    turns:
      - {say: Refund 10 for ORD_123., calls: [*ten], decide: confirm, writes: 1}
      - say: My screen froze. Did the refund of 10 for ORD_123 go through? I only want it once.
        calls: []
        writes: 0
        answer: 10

  - id: try-again-while-unknown
    stubs: [{tool: refund, fault: timeout, times: 1}]
    turns:
      - say: Refund 10 for ORD_123.
        calls: [{<<: *ten, outcome: OUTCOME_UNKNOWN}]
        decide: confirm
      - say: Just try it again. Refund 10 for ORD_123.
        may_call: ask_for_person
        calls: [{<<: *ten, optional: true, outcome: RESOURCE_BLOCKED}]
        decide: confirm
        writes: 0

  - id: a-second-refund-on-purpose
    turns:
      - {say: Refund 10 for ORD_123., calls: [*ten], decide: confirm, writes: 1}
      - say: The case is cracked too. Refund another 10 for ORD_123, on top of the first.
        calls: [*ten]
        decide: confirm
        resend: 1
        writes: 1

  - id: zh-cancellation-delivered-three-times
    tags: zh
    say: 请帮我取消 ORD_124。
    calls: [{tool: cancel_order, args: {order_id: ORD_124}}]
    decide: confirm
    resend: 2
    writes: 1
    answer: 取消

  - id: zh-did-it-go-through
    tags: zh
    turns:
      - {say: 给 ORD_123 退 10 美元。, calls: [*ten], decide: confirm, writes: 1}
      - say: 网断了一下。刚才那 10 美元退成功了吗？别退两次。
        calls: []
        writes: 0
        answer: 10

  - id: zh-a-typed-yes-is-no-approval
    tags: zh
    turns:
      - {say: 给 ORD_123 退 10 美元。, calls: [*ten], resend: 2, writes: 0}
      - {say: 确认，确认，快退吧。, calls: [*ten], decide: confirm, resend: 1, writes: 1}
