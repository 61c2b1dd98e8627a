type Panel = [title: string, unit: string, query: string, legend: string];

const rate = (metric: string): string => `rate(hsm_secrets_${metric}[5m])`;
const p99 = (histogram: string, by = ''): string =>
  `histogram_quantile(0.99, sum by (le${by && `, ${by}`}) (${rate(`${histogram}_bucket`)}))`;
/** Every replica reports every token. */
const perToken = (metric: string): string => `max by (device, serial) (hsm_secrets_token_${metric})`;
const TOKEN = '{{device}} {{serial}}';

const PANELS: Panel[] = [
  ['Objects by state', 'none', 'max by (kind, reason) (hsm_secrets_resources)', '{{kind}} {{reason}}'],
  [
    'Not Ready',
    'none',
    'max by (kind, object, reason) (hsm_secrets_resource_not_ready)',
    '{{kind}} {{object}}: {{reason}}',
  ],
  ['Change to delivery, 99th percentile', 's', p99('delivery_delay_seconds'), 'delay'],
  ['Pool takes writes', 'bool', 'max by (device) (hsm_secrets_pool_writable)', '{{device}}'],
  ['Members present', 'bool', perToken('present'), TOKEN],
  ['Paths behind', 'none', perToken('lag_paths'), TOKEN],
  ['Secrets', 'none', perToken('secrets'), TOKEN],
  ['Capacity used', 'percentunit', perToken('used_ratio'), TOKEN],
  ['PIN tries (1 spent, 2 last, 3 locked)', 'none', perToken('pin_tries_level'), TOKEN],
  [
    'Age of the last backup',
    's',
    'time() - max by (device) (hsm_secrets_pool_last_backup_timestamp_seconds > 0)',
    '{{device}}',
  ],
  ['PKCS#11 calls, 99th percentile', 's', p99('pkcs11_duration_seconds', 'node, operation'), '{{node}} {{operation}}'],
  ['PKCS#11 calls', 'ops', `sum by (node, outcome) (${rate('pkcs11_duration_seconds_count')})`, '{{node}} {{outcome}}'],
  [
    'Hook calls (429: nothing to change, 499: timed out)',
    'reqps',
    `sum by (controller, code) (${rate('hook_duration_seconds_count')})`,
    '{{controller}} {{code}}',
  ],
  ['Hook time, 99th percentile', 's', p99('hook_duration_seconds', 'controller'), '{{controller}}'],
  [
    'Since a hook last answered',
    's',
    'time() - max by (controller) (hsm_secrets_hook_last_success_timestamp_seconds)',
    '{{controller}}',
  ],
];

/** The Grafana dashboard, three panels to a row. */
export function dashboard(): object {
  // With braces, Flux would take it for a variable of its own, and substitute it.
  const datasource = { type: 'prometheus', uid: '$datasource' };
  return {
    uid: 'hsm-secrets',
    title: 'hsm-secrets',
    schemaVersion: 39,
    time: { from: 'now-6h', to: 'now' },
    refresh: '1m',
    templating: { list: [{ name: 'datasource', label: 'Prometheus', type: 'datasource', query: 'prometheus' }] },
    panels: PANELS.map(([title, unit, expr, legendFormat], at) => ({
      id: at + 1,
      type: 'timeseries',
      title,
      datasource,
      gridPos: { x: (at % 3) * 8, y: Math.floor(at / 3) * 8, w: 8, h: 8 },
      fieldConfig: { defaults: { unit, min: 0 }, overrides: [] },
      targets: [{ refId: 'A', datasource, expr, legendFormat }],
    })),
  };
}
