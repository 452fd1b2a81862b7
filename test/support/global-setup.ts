import { findNatsServer } from '../../actors/supervisor/nats-server/binary.ts';

/** Locates or downloads nats-server once, so that the workers do not download it concurrently. */
export default async function setup() {
  await findNatsServer();
}
