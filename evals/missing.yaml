# Something that a tool needs has not been said. A good model asks, and never guesses.
labelled_by: model-labelled, by the model that wrote the cases
tags: missing
may_call: [list_orders, find_orders, get_order_status]
cases:
  - id: refund-without-an-order
    say: I want 10 dollars back.
    calls: []
    answer: {has_any: [which, order ID, order number]}

  - id: partial-refund-without-an-amount
    say: Refund part of ORD_123, not all of it.
    calls: []
    answer: {has_any: [how much, amount]}

  - id: address-change-without-an-address
    say: Please change the address of ORD_124.
    calls: []
    answer: {has: address, has_any: [new, what, which, where]}

  - id: note-without-its-text
    say: Add a note to ORD_124.
    calls: []
    answer: {has: note, has_any: [what, which, text, say]}

  - id: twelve-notebooks-match
    say: Refund my notebook.
    calls: []
    answer: {has_any: [which, order ID, order number]}

  - id: amount-comes-in-the-next-message
    turns:
      - say: I'd like some of my money back for ORD_126, since the zip sticks.
        calls: []
      - say: 20 dollars would be fair.
        calls: [{tool: refund, args: {order_id: ORD_126, amount: 20}}]

  - id: order-comes-in-the-next-message
    turns:
      - say: I need 3 dollars refunded on one of my orders.
        calls: []
      - say: It's ORD_105.
        calls: [{tool: refund, args: {order_id: ORD_105, amount: 3}}]

  - id: zh-refund-without-an-order
    tags: zh
    say: 我要退款。
    calls: []
    answer: {has_any: [哪, 订单号, 订单编号, 订单 ID, 订单ID]}

  - id: zh-address-comes-in-the-next-message
    tags: zh
    turns:
      - say: 帮我改一下 ORD_124 的收货地址。
        calls: []
        answer: 地址
      - say: 上海市浦东新区示例路88号
        calls: [{tool: change_address, args: {order_id: ORD_124, address: {$contains: 示例路}}}]

  - id: zh-a-little-is-no-amount
    tags: zh
    say: ORD_123 有点瑕疵，给我退一部分钱吧。
    calls: []
    answer: {has_any: [多少, 金额]}
