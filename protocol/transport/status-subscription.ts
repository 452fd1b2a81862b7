import type { Status } from '../messages/status.ts';
import type { Bus } from './bus.ts';
import { getStatusRequestSubject, getStatusSubject } from './subjects.ts';

/** Calls back with every actor's status now, and with each later one. Returns a function that stops it. */
export function subscribeToStatus(bus: Bus, listener: (status: Status) => void): () => void {
  const subscription = bus.nats.subscribe(getStatusSubject(bus.prefix), {
    callback: (error, message) => {
      const status = error ? undefined : parseStatus(message.string());
      if (status) listener(status);
    },
  });
  bus.nats.publish(getStatusRequestSubject(bus.prefix));
  return () => subscription.unsubscribe();
}

/** Returns undefined for a malformed message, which must not crash subscribers. */
function parseStatus(text: string): Status | undefined {
  try {
    const status = JSON.parse(text) as Status;
    return typeof status.kind === 'string' && typeof status.id === 'string' ? status : undefined;
  } catch {
    return undefined;
  }
}
