use collectives::{ALL, Call, Matrix, Placement, Problem, Seat, Traffic, by_name};

fn floats(ranks: u32, bytes: usize, traffic: &Traffic) -> Problem<'_> {
    Problem { ranks, bytes, element_bytes: 4, traffic }
}

#[test]
fn sizes_counts_and_bandwidths_follow_the_formulas() {
    // 1,000 bytes over 4 ranks: blocks of 240.
    let expected = [
        ("all_reduce", 1000, 1000, 1000, 1.5),
        ("all_gather", 960, 240, 960, 0.75),
        ("reduce_scatter", 960, 240, 960, 0.75),
        ("broadcast", 1000, 1000, 1000, 1.0),
        ("reduce", 1000, 1000, 1000, 1.0),
        ("alltoall", 960, 240, 960, 0.75),
        ("alltoallv", 960, 240, 960, 0.75),
        ("gather", 960, 240, 960, 0.75),
        ("scatter", 960, 240, 960, 0.75),
        ("sendrecv", 1000, 1000, 1000, 1.0),
        ("hypercube", 960, 240, 720, 1.0),
    ];
    for (name, size, counted, moved, factor) in expected {
        let collective = by_name(name).unwrap();
        let shape = collective.shape(&floats(4, 1002, &Traffic::default()));
        let found = (shape.size(), shape.counted, collective.counted_bytes(&shape));
        assert_eq!(found, (size, counted, moved), "{name}");
        assert_eq!(collective.bus_factor(4), factor, "{name}");
    }
}

#[test]
fn every_send_meets_a_receive_of_its_length_in_the_same_step() {
    let traffic = Traffic::Spread(0.3);
    let problem = floats(8, 100_000, &traffic);
    for collective in ALL {
        for placement in Placement::BOTH {
            let (mut sends, mut receives) = (Vec::new(), Vec::new());
            for rank in 0..8 {
                let operation = collective.operation(&problem, &Seat { rank, root: 3, placement });
                for (step, calls) in operation.steps.iter().enumerate() {
                    let spelled_out =
                        ["alltoall", "gather", "scatter"].contains(&collective.name());
                    let calls = match spelled_out {
                        true => calls[0].as_sends_and_receives(rank, 8).collect(),
                        false => calls.clone(),
                    };
                    for call in calls {
                        match call {
                            Call::Send { bytes, peer, .. } => sends.push((step, rank, peer, bytes)),
                            Call::Recv { bytes, peer, .. } => {
                                receives.push((step, peer, rank, bytes))
                            }
                            _ => {}
                        }
                    }
                }
            }
            sends.sort();
            receives.sort();
            assert_eq!(sends, receives, "{}", collective.name());
        }
    }
}

#[test]
fn spread_moves_traffic_from_even_to_distant() {
    let row = |spread| {
        let traffic = Traffic::Spread(spread);
        [0, 1, 2, 3].map(|peer| traffic.between(&floats(4, 6144, &traffic), 1, peer))
    };
    assert_eq!(row(0.0), [1536; 4]);
    assert_eq!(row(1.0), [3072, 0, 1024, 2048]);
    assert_eq!(row(0.5), [2304, 768, 1280, 1792]);
}

#[test]
fn a_matrix_is_scaled_rounded_and_cut_to_the_ranks() {
    let text = "# bytes\r\n10 1e2 7\r\n\r\n 50\t0 7 # second\r\n7 7 7";
    let traffic = Traffic::Matrix(Matrix::parse(text, 2.0).unwrap());
    let problem = floats(2, 4096, &traffic);
    assert_eq!(traffic.totals(&problem, 0), (16 + 192, 16 + 96));
    assert_eq!(traffic.largest_total(&problem), 208);
}

#[test]
fn a_bad_matrix_names_its_fault() {
    for (text, fault) in [
        ("", "no numbers"),
        ("1 2\n3", "line 2 has 1 numbers"),
        ("1 2\n3 4\n5 6", "3 rows of 2"),
        ("1 2\n3 -4", "line 2: `-4`"),
        ("1,2\n3,4", "line 1: `1,2`"),
        ("nan", "`nan`"),
        ("1e30", "`1e30`"),
    ] {
        let error = Matrix::parse(text, 1.0).unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
}
