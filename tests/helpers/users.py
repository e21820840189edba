"""Who else there is, beside the fixture's own user: u1 of the tenant acme."""

from surecall import Principal

OTHER_USER = Principal(tenant="acme", user="u2")
OTHER_TENANT = Principal(tenant="globex", user="u1")
