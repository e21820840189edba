"""The blocking forms of what needs the database. They are apart because they load the SQL libraries."""

from surecall.client.approvals import Approvals
from surecall.client.bridge import Twin, blocking, iterating
from surecall.client.controls import Controls
from surecall.client.records import Records


class BlockingRecords(Twin[Records]):
    """`Records`, with methods that block and plain iterators."""

    transcript = blocking(Records.transcript)
    import_history = blocking(Records.import_history)
    file = blocking(Records.file)
    owner = blocking(Records.owner)
    ping = blocking(Records.ping)
    search = blocking(Records.search)
    index = blocking(Records.index)
    find = blocking(Records.find)
    feedback = blocking(Records.feedback)
    labels = blocking(Records.labels)
    report = blocking(Records.report)
    conversations = blocking(Records.conversations)
    handoffs = blocking(Records.handoffs)
    writes = blocking(Records.writes)
    written_tools = blocking(Records.written_tools)
    write = blocking(Records.write)
    resolve = blocking(Records.resolve)
    settle = blocking(Records.settle)
    acknowledge = blocking(Records.acknowledge)
    compare = blocking(Records.compare)
    undelivered = blocking(Records.undelivered)
    unsubscribe = blocking(Records.unsubscribe)
    audit_page = blocking(Records.audit_page)
    erase_conversation = blocking(Records.erase_conversation)
    erase_user = blocking(Records.erase_user)
    prune = blocking(Records.prune)
    rotate_keys = blocking(Records.rotate_keys)
    audit = iterating(Records.audit)


class BlockingApprovals(Twin[Approvals]):
    """`Approvals`, with methods that block."""

    list = blocking(Approvals.list)
    get = blocking(Approvals.get)
    decide = blocking(Approvals.decide)
    withdraw = blocking(Approvals.withdraw)


class BlockingControls(Twin[Controls]):
    """`Controls`, with methods that block."""

    pause = blocking(Controls.pause)
    shadow = blocking(Controls.shadow)
    resume = blocking(Controls.resume)
    active = blocking(Controls.active)
    tools = blocking(Controls.tools)
    limits = blocking(Controls.limits)
