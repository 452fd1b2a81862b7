import type { AccessControl } from '../../runtime/access-control.ts';
import type { Notification, NotificationContent } from '../schema.ts';
import { getAudience } from '../subscriptions/subscription.ts';

/** Returns the keys of the subscriptions that produced `content`. */
export function getSubscriptionKeys(content: NotificationContent): string[] {
  return content.kind === 'digest' ? content.sections.map(({ key }) => key) : [content.key];
}

export const getNotificationAudience = ({ content }: Notification): string =>
  getAudience(getSubscriptionKeys(content)[0]);

/** A notification whose content was read with an API key is neither sent nor listed once that key is revoked. */
export async function isRevoked(access: AccessControl, { apiKey }: Notification): Promise<boolean> {
  return apiKey !== undefined && !(await access.findKeyCaller(apiKey));
}

export const createUrn = (id: string): string => `urn:kachi:${id}`;
