import type { HSMDevice } from '../../api/kinds/hsm-device.ts';
import type { BodyOf, ReplyOf, RouteName } from '../../api/wire/routes.ts';
import type { UserInfo } from '../../api/wire/sign-in.ts';
import type { PoolClient } from '../providers/hsm/pool-client.ts';
import type { Reach } from './rights.ts';

/** A request that has passed every check. */
export interface Call<Body = unknown> {
  caller: UserInfo;
  /** What the route's right comes to for the caller, on `device`. */
  reach: Reach;
  device: HSMDevice;
  pool: PoolClient;
  /** Those on which the caller has the route's right: `device`, or for some routes all there are. */
  devices: HSMDevice[];
  /** The route's `:path`, valid and within the caller's reach. */
  path: string;
  params: Record<string, unknown>;
  query: Record<string, unknown>;
  body: Body;
  /** Makes the status 206: it is done, and some tokens have yet to hear of it. */
  partial: () => void;
  /** False once the caller has hung up. */
  isWaiting: () => Promise<boolean>;
}

type OpenRoute = 'health' | 'signIn' | 'signInPerson';
export type GuardedRoute = Exclude<RouteName, OpenRoute>;
export type Handlers<Names extends GuardedRoute> = { [N in Names]: (call: Call<BodyOf<N>>) => Promise<ReplyOf<N>> };
