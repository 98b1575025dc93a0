CREATE OR REPLACE VIEW findings AS
SELECT f.id, k.name AS cluster, NULLIF(f.namespace, '') AS namespace, NULLIF(f.quota, '') AS quota, f.kind, f.cause,
       @time(f.since) AS since, @time(f.until) AS until, f.count, f.numbers AS amounts, f.evidence, f.subjects,
       f.confirmed = 1 AS confirmed, f.shared <> '' AS shared
FROM stored_findings f JOIN clusters k ON k.id * k.generation = f.cluster_id;

CREATE VIEW shared_usage AS
SELECT k.name AS cluster, NULLIF(s.namespace, '') AS namespace, @text_at(f.value, 0) AS quota,
       @text_at(f.value, 1) AS resource, @number_at(f.value, 2) AS used, @number_at(f.value, 3) AS hard,
       @number_at(f.value, 4) AS reported, @number_at(f.value, 5) = 1 AS complete, @time(k.horizon) AS horizon
FROM shares s
JOIN clusters k ON k.id * k.generation = s.cluster_id
CROSS JOIN @elements(s.figures) q
CROSS JOIN @elements(q.value) f;

-- As `postings`, with each membership in place of a version of the namespace's own quota.
CREATE VIEW shared_postings AS
SELECT p.cluster, p.namespace, p.quota, p.resource, @sum(p.amount) AS amount, @time(p.at) AS at,
       NULLIF(p.position, 0) AS position, p.object_resource,
       CASE WHEN substr(p.object_name, 1, 1) <> '/' THEN p.object_name END AS object_name
FROM (
    SELECT s.cluster, s.namespace, s.quota, s.resource, s.amount, s.object_resource, s.object_name,
           GREATEST(s.at, s.pruned_before - 1) AS at,
           CASE WHEN s.at < s.pruned_before THEN s.pruned_by ELSE s.position END AS position
    FROM (
        SELECT k.name AS cluster, k.horizon, k.pruned_before, k.pruned_by,
               a.namespace, q.name AS quota, a.resource, side.sign * a.amount AS amount,
               a.object_resource, a.object_name, side.sign < 0 AND a.closed_by = 0 AND a.until < q.until AS scheduled,
               CASE WHEN side.sign > 0 THEN GREATEST(a.since, q.since) ELSE LEAST(a.until, q.until) END AS at,
               CASE WHEN side.sign > 0 THEN CASE WHEN a.since >= q.since THEN a.opened_by ELSE q.opened_by END
                    ELSE CASE WHEN a.until <= q.until THEN a.closed_by ELSE q.closed_by END END AS position
        FROM memberships q
        CROSS JOIN clusters k
        CROSS JOIN stored_amounts a
        CROSS JOIN (SELECT 1 AS sign UNION ALL SELECT -1) side
        WHERE k.id * k.generation = q.cluster_id AND a.cluster_id = q.cluster_id AND a.namespace = q.namespace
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
