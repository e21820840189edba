import { link } from "../lib/route.js";

export const writeLink = (key) => link("inbox", "write", key);
export const ledgerLink = (key) => link("ledger", "write", key);
export const approvalLink = (id) => link("approvals", id);
export const staffLink = ({ agent, conversation_id }) =>
  link("inbox", "conversation", agent, conversation_id);
