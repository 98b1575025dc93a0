-- docs/views.md describes every column. Two sources date one write at most 10000000 microseconds apart.
CREATE VIEW entries AS
SELECT k.name AS cluster, j.position, @time(j.at) AS at,
       NULLIF(NULLIF(j.namespace, ''), '*') AS namespace,
       @plural(j.resource) AS resource, @group(j.resource) AS api_group,
       NULLIF(j.name, '') AS name, NULLIF(j.subresource, '') AS subresource,
       NULLIF(j.operation, '') AS operation, NULLIF(j.outcome, '') AS outcome, NULLIF(j.code, 0) AS code,
       actor.text AS actor, old_scopes.text AS old_scopes, new_scopes.text AS new_scopes,
       j.type, j.batch, NULLIF(j.uid, '') AS uid, NULLIF(j.version, 0) AS resource_version,
       CASE WHEN j.received <> 0 THEN @time(j.received) END AS received_at, NULLIF(j.source_id, '') AS source_id,
       client.text AS client, metadata.text AS metadata, spec.text AS spec, status.text AS status,
       detail.text AS detail, @hex(j.hash) AS hash,
       EXISTS (
           SELECT 1 FROM voided v WHERE v.cluster_id = k.id * k.generation AND v.position = j.position) AS retracted,
       CASE j.type
       WHEN 'write' THEN j.source_id <> '' AND EXISTS (
           SELECT 1 FROM journal o
           WHERE o.cluster_id = j.cluster_id AND o.namespace = j.namespace AND o.at = j.at
             AND (o.spec <> 0, o.metadata <> 0, o.position) > (j.spec <> 0, j.metadata <> 0, j.position)
             AND o.source_id = j.source_id AND o.resource = j.resource AND o.operation = j.operation
             AND NOT EXISTS (
                 SELECT 1 FROM voided v WHERE v.cluster_id = k.id * k.generation AND v.position = o.position))
       WHEN 'watched' THEN EXISTS (
           SELECT 1 FROM journal o
           WHERE o.cluster_id = j.cluster_id AND o.namespace = j.namespace
             AND o.at BETWEEN j.at - 10000000 AND j.at + 10000000
             AND o.resource = j.resource AND o.name IN (j.name, '') AND o.uid IN (j.uid, '') AND o.outcome = 'admitted'
             AND CASE o.type
                 WHEN 'write' THEN o.version = j.version OR ((o.operation = 'create') = (j.operation = 'create')
                     AND (o.version = 0 OR 'delete' IN (o.operation, j.operation)))
                 ELSE o.version = j.version AND o.operation = j.operation AND o.position < j.position END
             AND NOT EXISTS (
                 SELECT 1 FROM voided v WHERE v.cluster_id = k.id * k.generation AND v.position = o.position))
       WHEN 'refusal' THEN NOT EXISTS (
           SELECT 1 FROM stored_denials d
           WHERE d.cluster_id = k.id * k.generation AND d.namespace = j.namespace
             AND d.at = j.at AND d.position = j.position)
       ELSE FALSE END AS duplicate
FROM journal j
JOIN clusters k ON k.id = j.cluster_id AND (k.pruned_position = 0 OR j.position > k.pruned_position)
LEFT JOIN parts actor ON actor.cluster_id = j.cluster_id AND actor.id = j.actor
LEFT JOIN parts client ON client.cluster_id = j.cluster_id AND client.id = j.client
LEFT JOIN parts metadata ON metadata.cluster_id = j.cluster_id AND metadata.id = j.metadata
LEFT JOIN parts spec ON spec.cluster_id = j.cluster_id AND spec.id = j.spec
LEFT JOIN parts status ON status.cluster_id = j.cluster_id AND status.id = j.status
LEFT JOIN parts detail ON detail.cluster_id = j.cluster_id AND detail.id = j.detail
LEFT JOIN parts old_scopes ON old_scopes.cluster_id = j.cluster_id AND old_scopes.id = j.old_scopes
LEFT JOIN parts new_scopes ON new_scopes.cluster_id = j.cluster_id AND new_scopes.id = j.new_scopes;

CREATE VIEW charges AS
SELECT k.name AS cluster, a.namespace, a.object_resource,
       CASE WHEN substr(a.object_name, 1, 1) <> '/' THEN a.object_name END AS object_name,
       NULLIF(a.object_uid, '') AS object_uid, NULLIF(a.owner, '') AS owner, NULLIF(a.labels, '') AS labels,
       NULLIF(a.scopes, '') AS scopes, a.resource, a.amount, @time(a.since) AS since, @time(a.until) AS until,
       a.opened_by, NULLIF(a.closed_by, 0) AS closed_by
FROM stored_amounts a JOIN clusters k ON k.id * k.generation = a.cluster_id
WHERE a.since < a.until;

-- Each charge meets only the versions of each quota that stood while it did, so the work is linear. In a pruned ledger,
-- what was posted before the books begin is posted in the last moment before that.
CREATE VIEW postings AS
SELECT p.cluster, p.namespace, p.quota, p.resource, @sum(p.amount) AS amount, @time(p.at) AS at,
       NULLIF(p.position, 0) AS position, p.object_resource,
       CASE WHEN substr(p.object_name, 1, 1) <> '/' THEN p.object_name END AS object_name
FROM (
    SELECT s.cluster, s.namespace, s.quota, s.resource, s.amount, s.object_resource, s.object_name,
           GREATEST(s.at, s.pruned_before - 1) AS at,
           CASE WHEN s.at < s.pruned_before THEN s.pruned_by ELSE s.position END AS position
    FROM (
        SELECT k.name AS cluster, k.horizon, k.pruned_before, k.pruned_by,
               a.namespace, n.name AS quota, a.resource, side.sign * a.amount AS amount,
               a.object_resource, a.object_name, side.sign < 0 AND a.closed_by = 0 AND a.until < q.until AS scheduled,
               CASE WHEN side.sign > 0 THEN GREATEST(a.since, q.since) ELSE LEAST(a.until, q.until) END AS at,
               CASE WHEN side.sign > 0 THEN CASE WHEN a.since >= q.since THEN a.opened_by ELSE q.opened_by END
                    ELSE CASE WHEN a.until <= q.until THEN a.closed_by ELSE q.closed_by END END AS position
        FROM (
            SELECT cluster_id, namespace, name, max(until) AS until FROM stored_charges
            WHERE resource = 'resourcequotas' GROUP BY cluster_id, namespace, name) n
        CROSS JOIN clusters k
        CROSS JOIN stored_amounts a
        CROSS JOIN stored_charges q
        CROSS JOIN (SELECT 1 AS sign UNION ALL SELECT -1) side
        WHERE k.id * k.generation = n.cluster_id AND a.cluster_id = n.cluster_id AND a.namespace = n.namespace
          AND a.since < n.until
          AND q.cluster_id = n.cluster_id AND q.namespace = n.namespace AND q.name = n.name
          AND q.resource = 'resourcequotas' AND q.since < a.until
          AND q.since >= COALESCE((
              SELECT max(e.since) FROM stored_charges e
              WHERE e.cluster_id = n.cluster_id AND e.namespace = n.namespace AND e.name = n.name
                AND e.resource = 'resourcequotas' AND e.since <= a.since AND e.until > a.since), a.since)
          AND GREATEST(a.since, q.since) < LEAST(a.until, q.until)
          AND @field(q.limits, a.resource) IS NOT NULL
          AND (q.predicate = '' OR EXISTS (
              SELECT 1 FROM matches m
              WHERE m.cluster_id = q.cluster_id AND m.predicate = q.predicate AND m.resource = a.object_resource
                AND m.scopes = a.scopes AND m.matched = 1))
    ) s
    WHERE s.at < 4611686018427387904 AND (NOT s.scheduled OR s.at <= s.horizon)
) p
GROUP BY p.cluster, p.namespace, p.quota, p.resource, p.at, p.position, p.object_resource, p.object_name
HAVING @sum(p.amount) <> 0;

CREATE VIEW usage AS
SELECT k.name AS cluster, n.namespace, @text_at(f.value, 0) AS quota, @text_at(f.value, 1) AS resource,
       @number_at(f.value, 2) AS used, @number_at(f.value, 3) AS hard, @number_at(f.value, 4) AS reported,
       @number_at(f.value, 5) = 1 AS complete, @time(k.horizon) AS horizon
FROM namespaces n
JOIN clusters k ON k.id * k.generation = n.cluster_id
CROSS JOIN @elements(n.figures) q
CROSS JOIN @elements(q.value) f;

CREATE VIEW denials AS
SELECT k.name AS cluster, d.position, @time(d.at) AS at, NULLIF(d.namespace, '') AS namespace,
       @plural(d.resource) AS resource, @group(d.resource) AS api_group, NULLIF(d.name, '') AS name, d.operation,
       NULLIF(d.workload, '') AS workload, NULLIF(d.actor, '') AS actor, d.reason, NULLIF(d.quota, '') AS quota,
       NULLIF(d.message, '') AS message
FROM stored_denials d JOIN clusters k ON k.id * k.generation = d.cluster_id;

CREATE VIEW findings AS
SELECT f.id, k.name AS cluster, f.namespace, NULLIF(f.quota, '') AS quota, f.kind, f.cause,
       @time(f.since) AS since, @time(f.until) AS until, f.count, f.numbers AS amounts, f.evidence, f.subjects,
       f.confirmed = 1 AS confirmed
FROM stored_findings f JOIN clusters k ON k.id * k.generation = f.cluster_id;

CREATE VIEW gaps AS
SELECT k.name AS cluster, NULLIF(g.namespace, '') AS namespace, NULLIF(g.resource, '') AS object_resource,
       NULLIF(g.name, '') AS object_name, @time(g.since) AS since, @time(g.until) AS until, g.reason
FROM (
    SELECT cluster_id, namespace, resource, '' AS name, since, until, reason FROM stored_gaps
    UNION ALL
    SELECT cluster_id, namespace, resource, name, since, LEAST(until, closed_at), reason FROM doubts
    WHERE withdrawn = 0 AND since < closed_at AND namespace <> ''
) g JOIN clusters k ON k.id * k.generation = g.cluster_id;

CREATE VIEW batches AS
SELECT k.name AS cluster, b.batch, b.source, b.origin, b."by" AS recorded_by, @time(b.recorded) AS recorded_at,
       b.entries, b.repeated, CASE WHEN b.retracted_at <> 0 THEN @time(b.retracted_at) END AS retracted_at,
       NULLIF(b.retracted_by, '') AS retracted_by, NULLIF(b.reason, '') AS reason
FROM stored_batches b JOIN clusters k ON k.id * k.generation = b.cluster_id;
