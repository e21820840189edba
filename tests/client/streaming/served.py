from tests.bank import Bank

agent = Bank().agent()
