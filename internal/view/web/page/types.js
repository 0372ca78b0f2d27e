// What the server sends, as the Go types of the same names have it. Times are Unix seconds.

/**
 * @typedef {'live' | 'waiting' | 'catching-up' | 'silent' | 'stalled' | 'disconnected'} Freshness
 * @typedef {{state: Freshness, time?: number, nodes: number, silentNodes: number, containers: number, firing: number,
 *   cpu: number, cpuCount: number, mem: number, memTotal: number}} Status
 */

/**
 * @template Row
 * @typedef {{rows: Row[], total: number, offset: number, page: number, sort: string}} List
 */

/**
 * @typedef {{time: number[] | null, cpu: number[] | null, mem: number[] | null}} UsagePast
 * @typedef {{tenant: string, name: string, time: number[], dominant: number[], fair: number[]}} SharePast
 * @typedef {{tenant: string, name: string, weight: number, cpu: number, mem: number, cpuShare: number, memShare: number,
 *   fair: number, spark: number[]}} TenantRow
 * @typedef {{node: string, silent: boolean, time: number, uptime: number, containers: number, cpu: number | null,
 *   cpuCount: number | null, mem: number, memTotal: number | null, load: number | null, io: number, net: number, spark: number[]}} NodeRow
 * @typedef {{node: string, id: string, name: string, tenant: string, cpu: number | null, cpuLimit: number | null, throttled: number,
 *   mem: number | null, memLimit: number | null, memRatio: number | null, io: number, net: number, spark: number[]}} ContainerRow
 * @typedef {{fingerprint: string, alert: string, severity: string, summary: string, fired: number, resolved?: number,
 *   node: string, tenant: string, id: string, name: string}} AlertRow
 * @typedef {{key: string, time: number, event: string, node: string, tenant: string, id: string, name: string,
 *   cpuSeconds: number, memPeak: number | null}} EventRow
 * @typedef {{name: string, value: number, unit: string, help: string}} Measure
 * @typedef {Record<string, string | number | null>} ReportRow
 */

/**
 * @typedef {{basis: string, tenants: List<TenantRow>, charted: SharePast[], alerts: AlertRow[]}} SharesView
 * @typedef {{containers: List<ContainerRow>, node: NodeRow | null, nodePast?: UsagePast, tenant: SharePast | null,
 *   alerts: AlertRow[] | null}} ContainersView
 * @typedef {{container: ContainerRow | null, past: UsagePast, age?: number, facts: {name: string, value: string}[] | null,
 *   measures: Measure[] | null, events: List<EventRow>, alerts: AlertRow[]}} ContainerView
 * @typedef {List<ReportRow> & {sum: ReportRow, notes: string[], damage?: string}} ReportView
 */

/**
 * A view makes its elements once, and is shown each reply from its source.
 * @template Data
 * @typedef {{source: string, elements: HTMLElement[], show: (data: Data, status: Status) => void}} View
 */

export {};
