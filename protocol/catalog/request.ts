/** Why the gateway, the bus or access control rejected a request. */
export const REQUEST_MESSAGES = {
  'request.unknownPage': 'The gateway has no such page.',
  'request.gatewayFailed': 'The gateway failed. Its log has the cause.',
  'request.postRequired': 'Send the request as JSON in a POST.',
  'request.rateLimited': 'The rate limit is exceeded. Try again in {seconds} s, or raise http.limits.{quota}.',
  'request.keyInUrl':
    'A key is not accepted in a URL, where logs and histories would keep it. Send it as "Authorization: Bearer KEY", or sign in at /signin.',
  'request.bodyTooLarge': 'The request is over the limit of {limit} bytes.',
  'request.tooLarge': 'The request has {byteCount} bytes; the limit is {limit}.',
  'request.replyTooLarge': "The reply has {byteCount} bytes, over the NATS server's limit. Ask for less.",
  'request.truncated': 'The request was cut short.',
  'request.unknownHost':
    'This gateway does not answer to that host name. Add the name to http.hosts, or set http.publicUrl.',
  'request.crossSite': 'Another web site made this request. Other sites may only link to the gateway.',
  'request.emptyQuery': 'No query',
  'request.duplicateKey': 'A key named "{name}" exists. Revoke it first, or choose another name.',
  'request.unknownKey': 'There is no key named "{name}".',
  'request.invalidKey': 'The key is not valid. It may be mistyped, or may have been revoked.',
  'request.unknownCollection':
    'There is no collection "{name}". Declare it under "collections" in cluster.yaml, or use one of: {collections}.',
  'request.noResponders': 'No running actor answers on {subject}.',
  'request.mailboxFull': 'Too many requests are waiting on {subject}. Try again shortly.',
  'request.timeout': 'No answer on {subject} in time.',
  'request.cancelled': 'The request on {subject} was cancelled.',
  'request.subjectDenied': 'This NATS user may not use {subject}.',
  'request.disconnected': 'The connection to NATS is down.',
} as const;
