from surecall.evals.results import STAGES

USER = "principal: {tenant: acme, user: u1}\n"


def scripted(scripts):
    """Plays the model: for each message, what it says in each round."""
    return lambda request: scripts[request.user_text][request.round]


def counts(group):
    return {stage: (group.stages[stage].passed, group.stages[stage].scored) for stage in STAGES}


def by_id(report):
    return {case.id: case for case in report.cases}


def calls_of(case, turn=0):
    return case.runs[0].turns[turn].seen.calls
