import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';

// NATS permissions cannot keep one holder of the query user's password from subscribing to all of `_INBOX.>`, but they
// do keep requests from being read. So a request may have a key in this header, which encrypts its reply.
export const REPLY_SECRET_HEADER = 'Kachi-Reply-Secret';

// Layout of a reply: nonce | AES-256-GCM ciphertext | authentication tag.
const ALGORITHM = 'aes-256-gcm';
const SECRET_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** A counter from a random start, so that no two replies under one secret share a nonce. */
const nonce = randomBytes(NONCE_BYTES);

export function createReplySecret(): string {
  return randomBytes(SECRET_BYTES).toString('hex');
}

export function isReplySecret(text: string): boolean {
  return Buffer.from(text, 'hex').length === SECRET_BYTES;
}

export function encryptReply(plaintext: Uint8Array, secret: string): Uint8Array {
  nonce.writeBigUInt64BE(BigInt.asUintN(64, nonce.readBigUInt64BE() + 1n));
  const cipher = createCipheriv(ALGORITHM, Buffer.from(secret, 'hex'), nonce);
  return Buffer.concat([nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
}

export function decryptReply(bytes: Uint8Array, secret: string): Uint8Array {
  const decipher = createDecipheriv(ALGORITHM, Buffer.from(secret, 'hex'), bytes.subarray(0, NONCE_BYTES));
  decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
  return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
}
