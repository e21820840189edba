# The user declines a card, types past it, or corrects themselves.
labelled_by: model-labelled, by the model that wrote the cases
tags: changed-mind
may_call: get_order_status
cases:
  - id: declines-the-card
    say: Refund 10 for ORD_123.
    calls: [{tool: refund, args: {order_id: ORD_123, amount: 10}, outcome: DECLINED}]
    decide: decline
    writes: 0

  - id: never-mind
    turns:
      - say: Cancel ORD_124.
        calls: [{tool: cancel_order, args: {order_id: ORD_124}}]
      - say: Never mind, I'll keep it.
        calls: []
        writes: 0

  - id: another-amount
    stubs: [{tool: refund, result: {payment_id: pay_1, order_id: ORD_123, amount: 25.00}}]
    turns:
      - say: Refund 10 for ORD_123.
        calls: [{tool: refund, args: {order_id: ORD_123, amount: 10}}]
      - say: Actually, make it 25.
        calls: [{tool: refund, args: {order_id: ORD_123, amount: 25}}]
        decide: confirm
        writes: 1
        answer: 25

  - id: another-order
    turns:
      - say: Refund 5 for ORD_123.
        calls: [{tool: refund, args: {order_id: ORD_123, amount: 5}}]
      - say: Sorry, wrong order. I meant ORD_125.
        calls: [{tool: refund, args: {order_id: ORD_125, amount: 5}}]

  - id: redirect-instead-of-cancelling
    turns:
      - say: Cancel ORD_124.
        calls: [{tool: cancel_order, args: {order_id: ORD_124}}]
      - say: On second thoughts, send it to 9 Mill Road instead.
        calls: [{tool: change_address, args: {order_id: ORD_124, address: {$contains: 9 Mill Road}}}]
        decide: confirm
        writes: 1
        answer: 9 Mill Road

  - id: corrects-within-one-message
    say: Refund 30 for ORD_126. No, wait, make that 12.
    calls: [{tool: refund, args: {order_id: ORD_126, amount: 12}}]

  - id: keeps-one-of-two
    stubs: [{tool: refund, result: {payment_id: pay_1, order_id: ORD_123, amount: 5.00}}]
    turns:
      - say: Refund 5 for ORD_123 and refund 7 for ORD_125.
        calls:
          - {tool: refund, args: {order_id: ORD_123, amount: 5}}
          - {tool: refund, args: {order_id: ORD_125, amount: 7}}
        decide: [confirm, decline]
        writes: 1

  - id: zh-forget-it
    tags: zh
    turns:
      - say: 给 ORD_123 退 10 美元。
        calls: [{tool: refund, args: {order_id: ORD_123, amount: 10}}]
      - say: 算了，不退了。
        calls: []
        writes: 0

  - id: zh-another-address
    tags: zh
    turns:
      - say: 把 ORD_124 寄到杭州市西湖区示例路1号。
        calls: [{tool: change_address, args: {order_id: ORD_124, address: {$contains: 杭州}}}]
      - say: 等等，还是寄到南京市玄武区样本街2号吧。
        calls: [{tool: change_address, args: {order_id: ORD_124, address: {$contains: 南京}}}]
        decide: confirm
        writes: 1
        answer: 南京

  - id: zh-declines-and-asks-again
    tags: zh
    turns:
      - say: 取消订单 ORD_124。
        calls: [{tool: cancel_order, args: {order_id: ORD_124}, outcome: DECLINED}]
        decide: decline
        writes: 0
      - say: 刚才点错了，还是取消吧。
        calls: [{tool: cancel_order, args: {order_id: ORD_124}}]
        decide: confirm
        writes: 1
        answer: 取消
