from tests.helpers.bank import Bank

agent = Bank().agent()
