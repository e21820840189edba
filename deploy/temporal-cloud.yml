# Temporal Cloud, or any cluster of your own, in place of the local one. .env.example shows how to choose it.
x-remote: &remote
  TEMPORAL_ADDRESS: ${TEMPORAL_ADDRESS:?set it in .env to the endpoint of your namespace}
  TEMPORAL_NAMESPACE: ${TEMPORAL_NAMESPACE:?set it in .env}
  TEMPORAL_API_KEY:
  TEMPORAL_TLS:
  TEMPORAL_TLS_CLIENT_CERT_DATA:
  TEMPORAL_TLS_CLIENT_KEY_DATA:
  TEMPORAL_TLS_SERVER_CA_CERT_DATA:
  TEMPORAL_TLS_SERVER_NAME:

services:
  temporal-schema: !reset null
  temporal: !reset null
  temporal-namespace: !reset null
  temporal-ui: !reset null

  worker:
    environment: *remote
    depends_on:
      temporal-namespace: !reset null

  receiver:
    environment: *remote
    depends_on:
      temporal-namespace: !reset null

  api:
    environment:
      <<: *remote
      SURECALL_TEMPORAL_UI_URL: ${SURECALL_TEMPORAL_UI_URL:-https://cloud.temporal.io}
    depends_on:
      temporal-namespace: !reset null
