/* Splits jobs of rt's into shards, runs them, and merges their outputs.
 *
 * THIS MODULE HAS NEVER BEEN RUN UNDER NEXTFLOW. The tests run only its two shell scripts.
 *
 *     include { RT } from './rt.nf'
 *
 *     workflow {
 *         def command = 'embed --model facebook/esm2_t6_8M_UR50D proteins.fasta -o out/proteins.h5'
 *         RT(channel.of([[id: 'sample'], command, [file('proteins.fasta')], 8]))
 *         RT.out.view()
 *     }
 *
 * A job is a key of its own, rt's arguments, the files and folders that they name, and a number of
 * shards. The arguments name each input without its folder, and put every output in out/. List a
 * reference's index among the files too. RT gives the key, and the merged outputs with their
 * provenance files. rt must be on the PATH.
 *
 * Nextflow gives each attempt a new folder, so a shard that is interrupted starts again.
 */

process RT_SHARD {
    tag "${index}/${count}"

    input:
    tuple val(meta), val(command), path(files), val(count), val(index)

    // The whole folder travels, so that each piece keeps its provenance file and any id list.
    output:
    tuple val(meta), path("shard-${index}")

    script:
    """
    mkdir out
    rt --threads ${task.cpus} ${command} --shard ${index}/${count}
    mv out shard-${index}
    """
}

process RT_MERGE {
    input:
    tuple val(meta), path(folders)

    output:
    tuple val(meta), path('merged/*')

    script:
    """
    mkdir merged
    for provenance in shard-0/*.rt.json; do
        name=\$(basename "\$provenance" .rt.json)
        rt merge shard-*/"\$name" -o "merged/\$name"
    done
    """
}

workflow RT {
    take:
    jobs

    main:
    shards = jobs.flatMap { meta, command, files, count ->
        (0..<count).collect { index -> [meta, command, files, count, index] }
    }
    RT_SHARD(shards)
    RT_MERGE(RT_SHARD.out.groupTuple())

    emit:
    RT_MERGE.out
}
