/** The spam rules, and the evidence that each finds. */
export const SPAM_MESSAGES = {
  'spam.hiddenText': 'hidden text',
  'spam.doorwayRedirect': 'doorway redirect',
  'spam.linkFarm': 'link farm',
  'spam.keywordStuffing': 'keyword stuffing',
  'spam.parkedDomain': 'parked domain',
  'spam.salesWords': '{count} of the {wordCount} words of one paragraph are sales words',
  'spam.hiddenWord': 'it hides "{word}" {count} times from readers',
  'spam.hiddenKeywords': 'it hides a list of keywords with "{word}" from readers',
  'spam.redirectTarget': 'it sends visitors straight on to {url}',
  'spam.keywordLinks': 'it is little but keyword links to {siteCount} other sites',
  'spam.parkingPhrase': 'it says "{phrase}"',
} as const;
